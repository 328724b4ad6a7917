#include "binary/rules/object_rules.h"

#include "binary/elf/locate.h"
#include "binary/rules/go_rules.h"
#include "binary/symbols/clone_suffix.h"

/* The loader's and musl's entry points have no CFI, and make their calls within this many bytes. */
#define ENTRY_CODE_SIZE 64
#define LONGEST_ENTRY_FUNCTION (4 * KIB)

/* An address in an object whose lock is held. */
struct query {
    struct object *object;
    struct code_window code;
    uint64_t address, offset; /* inside the instruction: for a return address, inside the call before it */
    bool is_return;
};

static bool start_query(struct query *query, struct object *object, uint64_t offset, bool is_return)
{
    *query = (struct query){object, .offset = offset - is_return, .is_return = is_return};
    if (!object_file_address(object, query->offset, &query->address) || !object->image->arch)
        return false;
    query->code = image_code_around(object->image, query->address);
    return true;
}

static const struct frame_rule *from_cfi(struct object *object, uint64_t address)
{
    const struct frame_rule *rule =
        cfi_from_eh_frame(&object->cfi, object->image, address, &object->rule_arena);
    if (rule)
        return rule;
    struct image *holder =
        image_section(object->image, ".debug_frame").scn ? object->image : locate_debug(object);
    return holder ? cfi_from_debug_frame(&object->cfi, holder, address, &object->rule_arena,
                                         object->set->warnings)
                  : NULL;
}

static bool needs_libraries(const struct image *image)
{
    Elf_Data *data = elf_getdata(image_section(image, ".dynamic").scn, NULL);
    GElf_Dyn entry;
    for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
        if (entry.d_tag == DT_NEEDED)
            return true;
    return false;
}

/* Some libraries have an entry point too, as do a vDSO and what `perf inject --jit` writes. No process starts
 * there. */
static bool is_near_entry(const struct object *object, uint64_t address, uint64_t reach)
{
    const struct image *image = object->image;
    if (object->identity.kind == OBJECT_VDSO || !image->header.e_entry ||
        address - image->header.e_entry >= reach)
        return false;
    if (image->header.e_type == ET_EXEC || image_section(image, ".interp").scn)
        return true;
    return image_section(image, ".dynamic").scn && !needs_libraries(image);
}

/* A program without libc may start in an ordinary function, whose CFI claims that it has a caller. */
static bool is_in_entry_function(const struct query *query)
{
    struct object *object = query->object;
    uint64_t entry = object->image->header.e_entry, into = 0;
    if (!is_near_entry(object, query->address, LONGEST_ENTRY_FUNCTION))
        return false;
    const struct frame_rule *at_entry =
        cfi_from_eh_frame(&object->cfi, object->image, entry, &object->rule_arena);
    return at_entry && !at_entry->outermost && object_file_symbol(object, query->offset, &into) &&
           query->address - into == entry;
}

/* Entry code without CFI ends at its first jump, or where a function that it calls begins. */
static bool is_in_entry_code(const struct query *query)
{
    const struct image *image = query->object->image;
    const struct arch *arch = image->arch;
    if (!is_near_entry(query->object, query->address, ENTRY_CODE_SIZE) ||
        from_cfi(query->object, image->header.e_entry))
        return false;
    for (uint64_t at = image->header.e_entry; arch->decode;) {
        struct instruction instruction = arch->decode(arch, code_window_at(&query->code, at), at);
        at += instruction.size;
        if (at > query->address)
            break;
        bool calls_on = instruction.kind == INSTRUCTION_CALL && instruction.target > at &&
                        instruction.target <= query->address;
        if (instruction_ends_block(&instruction) || calls_on)
            return false;
    }
    return true;
}

static const struct frame_rule *plt_rule(const struct query *query)
{
    const struct arch *arch = query->code.arch;
    struct arena *arena = &query->object->rule_arena;
    each_section (section, query->object->image) {
        uint64_t into = query->address - section.header.sh_addr;
        if (into >= section.header.sh_size || !image_is_plt(section.name))
            continue;
        struct frame_rule rule = {
            .returns_by_link = arch->link_register != ARCH_NO_REGISTER,
            .cfa_register = arch->stack_pointer,
            .cfa_offset = (int32_t)arch->plt_frame_size(arch, section.bytes, into),
            .return_address.offset = -arch->word_size,
        };
        if (rule.returns_by_link)
            rule.return_address = rule_in_register(arch->link_register, arena);
        return arena_copy(arena, &rule, sizeof rule);
    }
    return NULL;
}

static const struct frame_rule *without_cfi(const struct query *query)
{
    if (is_in_entry_code(query))
        return &rule_outermost;
    const struct frame_rule *rule = plt_rule(query);
    if (rule)
        return rule;
    struct frame_place place = {query->address + query->is_return, query->is_return};
    uint64_t into;
    const struct symbol *symbol = object_file_symbol(query->object, query->offset, &into);
    if (symbol && clone_suffix_kind(symbol->name) != CLONE_COLD)
        place.function = (struct code_range){symbol->start, symbol->end};
    return rule_infer(&query->code, &place, &query->object->rule_arena);
}

static bool lacks_call(const struct query *query)
{
    uint64_t callee;
    return query->is_return && query->code.bytes.size &&
           !flow_follows_call(&query->code, query->address + 1, &callee);
}

/* Someone put this return address on the stack: the kernel, or whatever made a fiber. Or it is none. */
static const struct frame_rule *planted_rule(const struct query *query)
{
    const struct code_window *code = &query->code;
    const struct arch *arch = code->arch;
    uint64_t address = query->address + 1;
    if (arch->is_sigreturn && arch->is_sigreturn(code->bytes, address - code->start))
        return &rule_sigreturn;
    const struct frame_rule *there = from_cfi(query->object, address);
    if (there && there->signal_frame)
        return there;
    if (there && there->outermost)
        return &rule_fiber_end;
    bool starts_function = !there || rule_is_initial(there, arch);
    return starts_function && arch->follow && frame_layout_is_last_stub(code, address) ? &rule_fiber_end
                                                                                       : &rule_no_call;
}

/* i386's entry code finds its own address by calling two instructions that its CFI also covers. */
static bool is_about_to_return(const struct query *query)
{
    const struct arch *arch = query->code.arch;
    uint64_t at = query->address;
    for (int i = 0; i < 2 && !query->is_return && arch->decode && arch->word_size == 4; i++) {
        struct instruction instruction = arch->decode(arch, code_window_at(&query->code, at), at);
        if (instruction.kind != INSTRUCTION_PLAIN || instruction.is_trap)
            return instruction.kind == INSTRUCTION_RETURN;
        at += instruction.size;
    }
    return false;
}

static const struct frame_rule *find_rule(const struct query *query)
{
    const struct frame_rule *rule = from_cfi(query->object, query->address);
    if (rule && rule->signal_frame)
        return rule;
    /* In the middle of a frame that CFI describes, the look at the code is not worth its page fault. */
    bool is_inside = rule && !rule->ends_row && !rule_is_initial(rule, query->code.arch);
    if (!is_inside && lacks_call(query)) {
        const struct frame_rule *planted = planted_rule(query);
        /* Go's runtime makes up calls, to preempt a goroutine or to start one. */
        if (planted->signal_frame || !query->object->image->is_go)
            return planted;
    }
    if (!rule)
        return without_cfi(query);
    if (rule->outermost && is_about_to_return(query))
        return rule_infer(&query->code, &(struct frame_place){query->address}, &query->object->rule_arena);
    return !rule->outermost && is_in_entry_function(query) ? &rule_outermost : rule;
}

/* Most rules are those of many addresses. Keeping one of each gives back all that the lookup allocated. */
static const struct frame_rule *share(struct object *object, const struct frame_rule *rule,
                                      struct arena before)
{
    if (!rule || !rule_is_plain(rule))
        return rule;
    rule = table_key(&object->plain_rules, table_intern(&object->plain_rules, rule, rule_size(rule), NULL));
    if (object->rule_arena.last == before.last)
        object->rule_arena = before;
    return rule;
}

const struct frame_rule *object_rule(struct object *object, uint64_t offset, bool is_return)
{
    object = object_with_files(object);
    WITH_BUSY_LOCK(&object->lock);
    struct query query;
    if (!start_query(&query, object, offset, is_return))
        return NULL;
    struct arena before = object->rule_arena;
    const struct frame_rule *rule = find_rule(&query);
    uint64_t into;
    const struct symbol *function =
        object->image->is_go ? object_file_symbol(object, query.offset, &into) : NULL;
    if (function)
        rule = go_correct_rule(rule, function->name, is_return, query.code.arch, &object->rule_arena);
    return share(object, rule, before);
}

const struct call_site *object_call_site(struct object *object, uint64_t offset)
{
    object = object_with_files(object);
    WITH_BUSY_LOCK(&object->lock);
    struct query query;
    if (!start_query(&query, object, offset, true) || !query.code.bytes.size)
        return NULL;
    return call_site_read(&query.code, query.address + 1, &object->rule_arena);
}

bool object_lacks_binary(struct object *object)
{
    if (object->identity.kind != OBJECT_FILE && object->identity.kind != OBJECT_VDSO)
        return false;
    object = object_with_files(object);
    WITH_BUSY_LOCK(&object->lock);
    return !object->image;
}
