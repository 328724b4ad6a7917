#include "binary/symbols/go.h"

#include "base/text.h"

#include <dwarf.h>

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* The words of the function table's header. */
enum {
    HEADER_COUNT,
    HEADER_TEXT = 2,
    HEADER_NAMES,
    HEADER_FUNCTIONS = 7,
    HEADER_WORDS
};

static const char *const outermost[] = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go", NULL};

/* These move to another stack, and their rules do not say so. */
static const char *const stack_switchers[] = {"runtime.systemstack", "runtime.asmcgocall",
                                              "runtime.morestack", "runtime.mcall", NULL};

static bool is_among(const char *function, const char *const *names)
{
    for (; *names; names++)
        if (text_starts_with(function, *names) &&
            (!function[strlen(*names)] || text_equal(function + strlen(*names), ".abi0")))
            return true;
    return false;
}

const struct frame_rule *go_correct_rule(const struct frame_rule *rule, const char *function,
                                         const struct image *image, struct arena *arena)
{
    if (is_among(function, outermost))
        return &cfi_outermost;
    if (!rule || is_among(function, stack_switchers))
        return NULL;
    /* In 64-bit code, every function with a frame saves the frame pointer just under its return address. */
    const struct arch *arch = image->arch;
    bool has_link = arch->link_register != ARCH_NO_REGISTER;
    bool has_frame = has_link ? !rule->return_address.expression : rule->cfa_offset > 8 && !rule->saved_count;
    if (!has_frame || arch->word_size != 8)
        return rule;
    /* On arm64 that can be below the stack pointer, which no sample copies. Each record is at the same place.
     */
    static const Dwarf_Op below_cfa[] = {
        {DW_OP_call_frame_cfa}, {DW_OP_plus_uconst, (Dwarf_Word)-8}, {DW_OP_stack_value}};
    static const struct rule_expression callers_record = {below_cfa, countof(below_cfa)};
    struct frame_rule *fuller = arena_allocate(arena, sizeof *rule + sizeof *rule->saved);
    *fuller = *rule;
    fuller->keeps_frame_pointer = !rule->returns_by_link;
    fuller->saved_count = 1;
    fuller->saved[0] = (struct register_rule){arch->frame_pointer, -16, has_link ? &callers_record : NULL};
    return fuller;
}

static struct cursor cursor_from(struct bytes bytes, uint64_t offset)
{
    struct cursor in = cursor_over(bytes);
    cursor_skip(&in, offset);
    return in;
}

void go_read_symbols(const struct image *image, symbol_table *out)
{
    struct bytes table = image_section(image, ".gopclntab").bytes;
    if (!table.size)
        table = image_section(image, ".data.rel.ro.gopclntab").bytes;
    struct cursor in = cursor_over(table);
    uint32_t magic = cursor_u32(&in), word_size = cursor_u32(&in) >> 24;
    uint64_t header[HEADER_WORDS];
    for (size_t i = 0; i < HEADER_WORDS; i++)
        header[i] = word_size == 8 ? cursor_u64(&in) : cursor_u32(&in);

    uint64_t text = header[HEADER_TEXT], functions = header[HEADER_FUNCTIONS];
    if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || !text || cursor_overran(&in))
        return;

    /* Each function has its start and the place of its description. The next one's start is its end. */
    in = cursor_from(table, functions);
    uint32_t start = cursor_u32(&in);
    for (uint64_t left = header[HEADER_COUNT]; left && !cursor_overran(&in); left--) {
        struct cursor description = cursor_from(table, functions + cursor_u32(&in) + sizeof(uint32_t));
        struct cursor name_at = cursor_from(table, header[HEADER_NAMES] + cursor_u32(&description));
        const char *name = cursor_string(&name_at);
        uint32_t end = cursor_u32(&in);
        if (*name && start < end && !cursor_overran(&description))
            vector_push(out, (struct symbol){.start = text + start, .end = text + end, .name = name});
        start = end;
    }
}
