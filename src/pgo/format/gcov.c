/*
 * The AutoFDO profile of gcc 12 to 15: a header, and sections of names, functions and modules, in 32-bit
 * words and 64-bit counts. A string's length is in bytes, and it is not padded.
 */
#include "pgo/format/formats.h"

#define MAGIC 0x67636461 /* "gcda" */
#define VERSION 2
#define TAG_NAMES 0xaa000000
#define TAG_FUNCTIONS 0xac000000
#define TAG_MODULES 0xae000000
#define HISTOGRAM_OF_CALL_TARGETS 7

/* gcc asserts that no name has index 0. */
static uint32_t name_index(const struct listing *listing, const struct name *name)
{
    return (uint32_t)listing_number(listing, name) + 1;
}

/* Its counts are signed, and it adds them up. */
static void add_count(struct buffer *out, uint64_t count)
{
    buffer_u64(out, MIN(count, UINT64_C(1) << 56));
}

static void add_string(struct buffer *out, const char *text)
{
    buffer_u32(out, (uint32_t)strlen(text) + 1);
    buffer_string(out, text);
}

static void add_function(struct buffer *out, const struct listing *listing, const struct node *node)
{
    buffer_u32(out, name_index(listing, node->function));
    buffer_u32(out, (uint32_t)node->lines.count);
    buffer_u32(out, (uint32_t)node->children.count);
    vector_each (line, &node->lines) {
        buffer_u32(out, location_line(line->at) << 16);
        buffer_u32(out, (uint32_t)line->targets.count);
        add_count(out, line->count);
        vector_each (target, &line->targets) {
            buffer_u32(out, HISTOGRAM_OF_CALL_TARGETS);
            buffer_u64(out, name_index(listing, target->function));
            add_count(out, target->count);
        }
    }
    vector_each (child, &node->children) {
        buffer_u32(out, location_line((*child)->call) << 16);
        add_function(out, listing, *child);
    }
}

/* Empties `body`. */
static void add_section(struct buffer *out, uint32_t tag, size_t count, struct buffer *body)
{
    buffer_u32(out, tag);
    buffer_u32(out, (uint32_t)(body->size + sizeof(uint32_t)));
    buffer_u32(out, (uint32_t)count);
    buffer_add_bytes(out, buffer_bytes(body));
    body->size = 0;
}

void format_gcov(const struct listing *listing, struct buffer *out)
{
    buffer_u32(out, MAGIC);
    buffer_u32(out, VERSION);
    buffer_u32(out, 0);

    AUTO_BUFFER struct buffer body = {0};
    add_string(&body, "");
    vector_each (name, &listing->names)
        add_string(&body, (*name)->text);
    add_section(out, TAG_NAMES, listing->names.count + 1, &body);

    vector_each (function, &listing->profiles) {
        add_count(&body, (*function)->head);
        add_function(&body, listing, *function);
    }
    add_section(out, TAG_FUNCTIONS, listing->profiles.count, &body);
    add_section(out, TAG_MODULES, 0, &body);
}
