/*
 * gcc's AutoFDO profile: a header, and sections of names, functions and modules, in 32-bit words and 64-bit
 * counts. A string's length is in bytes, and it is not padded.
 *
 * gcc 12 to 15 read version 2. gcc 16 reads version 3, which adds a summary, a source file for each name, and
 * the time at which each function first ran.
 */
#include "pgo/format/formats.h"

#define MAGIC 0x67636461 /* "gcda" */
#define TAG_SUMMARY 0xa8000000
#define TAG_NAMES 0xaa000000
#define TAG_FUNCTIONS 0xac000000
#define TAG_MODULES 0xae000000
#define HISTOGRAM_OF_CALL_TARGETS 7
#define UNKNOWN_FILE UINT32_MAX
#define UNKNOWN_TIME 0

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

static void add_location(struct buffer *out, location at)
{
    buffer_u32(out, location_line(at) << 16 | location_discriminator(at));
}

static void add_function(struct buffer *out, const struct listing *listing, const struct node *node)
{
    buffer_u32(out, name_index(listing, node->function));
    buffer_u32(out, (uint32_t)node->lines.count);
    buffer_u32(out, (uint32_t)node->children.count);
    vector_each (line, &node->lines) {
        add_location(out, line->at);
        buffer_u32(out, (uint32_t)line->targets.count);
        add_count(out, line->count);
        vector_each (target, &line->targets) {
            buffer_u32(out, HISTOGRAM_OF_CALL_TARGETS);
            buffer_u64(out, name_index(listing, target->function));
            add_count(out, target->count);
        }
    }
    vector_each (child, &node->children) {
        add_location(out, (*child)->call);
        add_function(out, listing, *child);
    }
}

static void add_summary(struct buffer *out, const struct summary *summary)
{
    buffer_u32(out, TAG_SUMMARY);
    add_count(out, summary->total);
    add_count(out, summary->largest);
    add_count(out, summary->largest_head);
    add_count(out, summary->lines);
    add_count(out, summary->functions);
    add_count(out, SUMMARY_CUTOFFS);
    for (size_t i = 0; i < SUMMARY_CUTOFFS; i++) {
        buffer_u32(out, summary->cutoffs[i].share);
        add_count(out, summary->cutoffs[i].least);
        add_count(out, summary->cutoffs[i].lines);
    }
}

static void add_names(struct buffer *out, const struct listing *listing, unsigned version)
{
    if (version >= 3)
        buffer_u32(out, 0); /* the number of files */
    buffer_u32(out, (uint32_t)listing->names.count + 1);
    for (size_t i = 0; i <= listing->names.count; i++) {
        add_string(out, i ? listing->names.items[i - 1]->text : "");
        if (version >= 3)
            buffer_u32(out, UNKNOWN_FILE);
    }
}

static void add_functions(struct buffer *out, const struct listing *listing, unsigned version)
{
    buffer_u32(out, (uint32_t)listing->profiles.count);
    vector_each (function, &listing->profiles) {
        add_count(out, (*function)->head);
        if (version >= 3)
            add_count(out, UNKNOWN_TIME);
        add_function(out, listing, *function);
    }
}

/* Empties `body`. */
static void add_section(struct buffer *out, uint32_t tag, struct buffer *body)
{
    buffer_u32(out, tag);
    buffer_u32(out, (uint32_t)body->size);
    buffer_add_bytes(out, buffer_bytes(body));
    body->size = 0;
}

void format_gcov(const struct listing *listing, unsigned version, struct buffer *out)
{
    buffer_u32(out, MAGIC);
    buffer_u32(out, version);
    buffer_u32(out, 0);
    if (version >= 3)
        add_summary(out, &listing->summary);

    AUTO_BUFFER struct buffer body = {0};
    add_names(&body, listing, version);
    add_section(out, TAG_NAMES, &body);
    add_functions(&body, listing, version);
    add_section(out, TAG_FUNCTIONS, &body);
    buffer_u32(&body, 0); /* the number of modules */
    add_section(out, TAG_MODULES, &body);
}
