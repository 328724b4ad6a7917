#include "binary/dwarf/cfi.h"

#include "binary/dwarf/unwind_ranges.h"

#include <dwarf.h>

/* The loader's and musl's entry points have no rules, and make their calls within this many bytes. */
#define ENTRY_CODE_SIZE 64

#define DAMAGED_DEBUG_FRAME ".debug_frame is damaged"

const struct frame_rule cfi_outermost = {.outermost = true};
const struct frame_rule cfi_sigreturn = {.signal_frame = true};

static const struct rule_expression *keep_expression(const Dwarf_Op *operations, size_t count,
                                                     struct arena *arena)
{
    struct rule_expression expression = {arena_copy(arena, operations, count * sizeof *operations), count};
    return arena_copy(arena, &expression, sizeof expression);
}

static bool fits_offset(Dwarf_Word value)
{
    return (int64_t)value == (int32_t)value;
}

enum register_state {
    REGISTER_SAVED,
    REGISTER_SAME,
    REGISTER_UNDEFINED
};

static enum register_state read_register(Dwarf_Frame *frame, int number, struct register_rule *out,
                                         struct arena *arena)
{
    Dwarf_Op room[3], *operations;
    size_t count;
    if (dwarf_frame_register(frame, number, room, &operations, &count) != 0 || !operations)
        return REGISTER_SAME;
    if (!count)
        return REGISTER_UNDEFINED;
    *out = (struct register_rule){.number = (uint8_t)number};
    bool from_frame = operations[0].atom == DW_OP_call_frame_cfa;
    if (from_frame && count == 2 && operations[1].atom == DW_OP_plus_uconst &&
        fits_offset(operations[1].number))
        out->offset = (int32_t)operations[1].number;
    else if (!from_frame || count > 1)
        out->expression = keep_expression(operations, count, arena);
    return REGISTER_SAVED;
}

static bool read_cfa(Dwarf_Frame *frame, struct frame_rule *rule, struct arena *arena)
{
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_cfa(frame, &operations, &count) != 0 || !count)
        return false;
    if (count == 1 && operations->atom == DW_OP_bregx && operations->number < ARCH_MAX_REGISTERS &&
        fits_offset(operations->number2)) {
        rule->cfa_register = (uint8_t)operations->number;
        rule->cfa_offset = (int32_t)operations->number2;
    } else {
        rule->cfa_expression = keep_expression(operations, count, arena);
    }
    return true;
}

/* The caller frees the result, which is NULL both if there is no entry and if it is damaged. */
static Dwarf_Frame *find_frame(Dwarf_CFI *table, uint64_t address)
{
    Dwarf_Frame *frame;
    return table && dwarf_cfi_addrframe(table, address, &frame) == 0 ? frame : NULL;
}

static struct register_rule in_register(unsigned number, struct arena *arena)
{
    return (struct register_rule){.expression = keep_expression(&(Dwarf_Op){DW_OP_regx, number}, 1, arena)};
}

static bool keeps_frame_pointer(const struct frame_rule *rule, const struct arch *arch)
{
    /* The frame record can be anywhere in a frame, and the CFA need not be given from it. */
    if (arch->link_register != ARCH_NO_REGISTER) {
        for (const struct register_rule *saved = rule->saved; saved < rule->saved + rule->saved_count;
             saved++)
            if (saved->number == arch->frame_pointer)
                return !saved->expression && !rule->return_address.expression &&
                       saved->offset + arch->word_size == rule->return_address.offset;
        return false;
    }
    /* A realigned frame is described by an expression, and is built around its frame pointer. */
    if (rule->cfa_expression)
        return !rule->signal_frame &&
               rule->cfa_expression->operations->atom == DW_OP_breg0 + arch->frame_pointer;
    return rule->cfa_register == arch->frame_pointer && rule->cfa_offset == -2 * rule->return_address.offset;
}

/* The executable segment around an address, or none. */
static struct bytes segment_around(const struct image *image, uint64_t address, uint64_t *into)
{
    vector_each (segment, &image->segments) {
        *into = address - segment->p_vaddr;
        if (*into < segment->p_filesz)
            return image_bytes_at(image, segment->p_vaddr, PF_X);
    }
    *into = 0;
    return bytes_of(image->data, 0);
}

static const struct frame_rule *keep_rule(const struct frame_rule *rule, const struct register_rule *saved,
                                          const struct image *image, uint64_t address, struct arena *arena)
{
    struct frame_rule *kept = arena_allocate(arena, sizeof *rule + rule->saved_count * sizeof *saved);
    *kept = *rule;
    memcpy(kept->saved, saved, rule->saved_count * sizeof *saved);
    kept->keeps_frame_pointer = keeps_frame_pointer(kept, image->arch);
    if (kept->keeps_frame_pointer && image->arch->lacks_frame_record) {
        uint64_t into;
        struct bytes segment = segment_around(image, address, &into);
        kept->returns_by_link = image->arch->lacks_frame_record(segment, into);
        kept->keeps_frame_pointer = !kept->returns_by_link;
    }
    return kept;
}

/* glibc's lazy binding leaves out of its frame the link register, which the PLT pushed. */
static void include_return_address(struct frame_rule *rule, struct register_rule *saved,
                                   const struct arch *arch)
{
    if (rule->cfa_expression || rule->return_address.expression ||
        rule->return_address.offset != arch->word_size)
        return;
    int32_t pushed = 2 * arch->word_size;
    rule->cfa_offset = (int32_t)((int64_t)rule->cfa_offset + pushed);
    rule->return_address.offset -= pushed;
    for (size_t i = 0; i < rule->saved_count; i++)
        saved[i].offset = (int32_t)((int64_t)saved[i].offset - pushed);
}

static const struct frame_rule *read_rule(Dwarf_Frame *frame, const struct image *image, uint64_t address,
                                          struct arena *arena)
{
    const struct arch *arch = image->arch;
    struct frame_rule rule = {0};
    int return_column = dwarf_frame_info(frame, NULL, NULL, &rule.signal_frame);
    enum register_state state = read_register(frame, return_column, &rule.return_address, arena);
    bool is_link = return_column == arch->link_register;
    /* Older kernels describe the trampoline by its frame record, which skips the interrupted function. */
    if (is_link && rule.signal_frame && arch->sigcontext_registers)
        return &cfi_sigreturn;
    /* Assembly may name a scratch register as the column, and libdw calls those undefined. */
    if (arch->link_register != ARCH_NO_REGISTER &&
        (is_link ? state == REGISTER_SAME : state != REGISTER_SAVED)) {
        rule.return_address = in_register((unsigned)return_column, arena);
        rule.returns_by_link = is_link;
        state = REGISTER_SAVED;
    }
    rule.outermost = state == REGISTER_UNDEFINED;
    if (!rule.outermost && (state == REGISTER_SAME || !read_cfa(frame, &rule, arena)))
        return NULL;

    /* libdw calls some callee-saved registers undefined when no rule mentions them, so keep those too. */
    struct register_rule saved[ARCH_MAX_REGISTERS] = {0};
    for (int number = 0; number < arch->register_count; number++) {
        bool implied = number == return_column || (number == arch->stack_pointer && !rule.signal_frame);
        if (!implied && read_register(frame, number, &saved[rule.saved_count], arena) == REGISTER_SAVED)
            rule.saved_count++;
    }
    if (is_link)
        include_return_address(&rule, saved, arch);
    return keep_rule(&rule, saved, image, address, arena);
}

const struct frame_rule *cfi_from_eh_frame(struct cfi *cfi, struct image *image, uint64_t address,
                                           struct arena *arena)
{
    if (!cfi->tried_eh_frame)
        cfi->eh_frame = dwarf_getcfi_elf(image->elf);
    cfi->tried_eh_frame = true;
    AUTO_FREE Dwarf_Frame *frame = find_frame(cfi->eh_frame, address);
    return frame ? read_rule(frame, image, address, arena) : NULL;
}

static void warn_unreadable(struct warnings *warnings, const struct image *image, const char *cause)
{
    warnings_add(warnings, "%s: stacks may end early, since its unwind rules cannot be read: %s", image->path,
                 cause);
}

static void open_debug_frame(struct cfi *cfi, struct image *image, struct warnings *warnings)
{
    static const char *const names[] = {".debug_frame", NULL};
    if (!image_section(image, names[0]).header.sh_size)
        return;
    struct error err;
    if (!debug_sections_open(&cfi->sections, image, names, &err)) {
        warn_unreadable(warnings, image, err.message);
        return;
    }
    cfi->debug_frame = dwarf_getcfi(cfi->sections.dwarf);
    if (!unwind_ranges_read_debug(image, image_section(cfi->sections.image, names[0]).bytes,
                                  &cfi->debug_ranges))
        warn_unreadable(warnings, image, DAMAGED_DEBUG_FRAME);
}

const struct frame_rule *cfi_from_debug_frame(struct cfi *cfi, struct image *image, uint64_t address,
                                              struct arena *arena, struct warnings *warnings)
{
    if (!cfi->tried_debug_frame)
        open_debug_frame(cfi, image, warnings);
    cfi->tried_debug_frame = true;
    if (!symbols_find(&cfi->debug_ranges, address))
        return NULL;
    AUTO_FREE Dwarf_Frame *frame = find_frame(cfi->debug_frame, address);
    if (!frame)
        warn_unreadable(warnings, image, DAMAGED_DEBUG_FRAME);
    return frame ? read_rule(frame, image, address, arena) : NULL;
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

bool cfi_is_near_entry(const struct image *image, uint64_t address, uint64_t reach)
{
    if (!image->header.e_entry || address - image->header.e_entry >= reach)
        return false;
    /* Some linkers give a library an entry point too. Only a program's or the loader's is ever run. */
    return image_section(image, ".interp").scn || !needs_libraries(image);
}

static bool is_register(struct frame_value value, unsigned number)
{
    return value.kind == FRAME_VALUE_SUM && value.base == number && !value.offset;
}

/* An unknown value gets an empty expression, which has no result. */
static struct register_rule rule_of_value(struct frame_value value, struct frame_value cfa, uint8_t number,
                                          struct arena *arena)
{
    if (value.kind == FRAME_VALUE_LOADED && value.base == cfa.base)
        return (struct register_rule){number, (int32_t)((int64_t)value.offset - cfa.offset)};
    static const size_t lengths[] = {[FRAME_VALUE_LOADED] = 1, [FRAME_VALUE_SUM] = 2};
    const Dwarf_Op operations[] = {{DW_OP_bregx, value.base, (Dwarf_Word)value.offset}, {DW_OP_stack_value}};
    return (struct register_rule){number, 0, keep_expression(operations, lengths[value.kind], arena)};
}

static const struct frame_rule *rule_of_instructions(const struct image *image, uint64_t address,
                                                     struct arena *arena)
{
    const struct arch *arch = image->arch;
    uint64_t into;
    struct bytes segment = segment_around(image, address, &into);
    struct frame_layout layout;
    if (!arch->find_frame || !arch->find_frame(segment, into, &layout))
        return NULL;
    if (layout.is_sigreturn)
        return &cfi_sigreturn;
    struct frame_rule rule = {.returns_by_link = is_register(layout.return_address, arch->link_register),
                              .cfa_register = layout.cfa.base,
                              .cfa_offset = layout.cfa.offset,
                              .return_address = rule_of_value(layout.return_address, layout.cfa, 0, arena)};
    struct register_rule saved[ARCH_MAX_REGISTERS] = {0};
    for (uint8_t number = 0; number < arch->register_count; number++)
        if (!is_register(layout.registers[number], number))
            saved[rule.saved_count++] = rule_of_value(layout.registers[number], layout.cfa, number, arena);
    return keep_rule(&rule, saved, image, address, arena);
}

const struct frame_rule *cfi_by_convention(const struct image *image, uint64_t address, struct arena *arena)
{
    const struct arch *arch = image->arch;
    each_section (section, image) {
        uint64_t into = address - section.header.sh_addr;
        if (into >= section.header.sh_size || !image_is_plt(section.name))
            continue;
        struct frame_rule rule = {
            .returns_by_link = arch->link_register != ARCH_NO_REGISTER,
            .cfa_register = arch->stack_pointer,
            .cfa_offset = (int32_t)arch->plt_frame_size(arch, section.bytes, into),
            .return_address.offset = -arch->word_size,
        };
        if (rule.returns_by_link)
            rule.return_address = in_register(arch->link_register, arena);
        return arena_copy(arena, &rule, sizeof rule);
    }
    const struct frame_rule *rule = rule_of_instructions(image, address, arena);
    return !rule && cfi_is_near_entry(image, address, ENTRY_CODE_SIZE) ? &cfi_outermost : rule;
}

void cfi_free(struct cfi *cfi)
{
    dwarf_cfi_end(cfi->eh_frame);
    debug_sections_close(&cfi->sections);
    vector_free(&cfi->debug_ranges);
    *cfi = (struct cfi){0};
}
