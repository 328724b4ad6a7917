#include "binary/symbols/go.h"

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
