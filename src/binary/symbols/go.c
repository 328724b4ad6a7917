#include "binary/symbols/go.h"

#include "base/text.h"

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
    bool has_frame = image->arch->link_register == ARCH_NO_REGISTER ? rule->cfa_offset > 8
                                                                    : !rule->return_address.expression;
    if (rule->saved_count || !has_frame || image->arch->word_size != 8)
        return rule;
    struct frame_rule *fuller = arena_allocate(arena, sizeof *rule + sizeof *rule->saved);
    *fuller = *rule;
    fuller->keeps_frame_pointer = true;
    fuller->saved[fuller->saved_count++] =
        (struct register_rule){image->arch->frame_pointer, rule->return_address.offset - 8};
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
