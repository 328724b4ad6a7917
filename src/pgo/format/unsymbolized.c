#include "pgo/format/unsymbolized.h"

#include "base/text.h"
#include "pgo/format/formats.h"

#include <inttypes.h>

#define PAGE_SIZE 4096
#define OUTSIDE_ADDRESS 1
#define FRAME_SEPARATOR " @ "

static uint64_t first_page(const struct pgo_binary *binary)
{
    vector_each (segment, &binary->image->segments)
        if (segment->p_flags & PF_X)
            return segment->p_vaddr & ~(uint64_t)(PAGE_SIZE - 1);
    return 0;
}

static uint64_t offset_of(const struct pgo_binary *binary, uint32_t position)
{
    return (position == CODE_OUTSIDE ? OUTSIDE_ADDRESS : binary->code.base + position) - first_page(binary);
}

struct labelled {
    char *label;
    const struct context_counts *counts;
};

static char *label_of(const struct pgo_binary *binary, const struct context_counts *context)
{
    struct buffer out = {0};
    const uint32_t *key = context->key;
    for (size_t i = 0; i < context->length; i++) {
        buffer_text(&out, i ? FRAME_SEPARATOR : "");
        if (binary->has_probes) {
            buffer_format(&out, "0x%" PRIx64, offset_of(binary, key[i]));
            continue;
        }
        struct pgo_site site = names_site(&binary->names, key[i]);
        buffer_text(&out, site.function->text);
        if (i + 1 < context->length) {
            buffer_char(&out, ':');
            format_location(&out, site.at);
        }
    }
    return buffer_terminate(&out);
}

static int compare_labels(const void *left, const void *right)
{
    return strcmp(((const struct labelled *)left)->label, ((const struct labelled *)right)->label);
}

static void write_pairs(const struct pgo_binary *binary, const pair_vector *pairs, const char *indent,
                        const char *separator, struct buffer *out)
{
    size_t count = 0;
    vector_each (pair, pairs)
        count += pair->to != CODE_OUTSIDE;
    buffer_format(out, "%s%zu\n", indent, count);
    vector_each (pair, pairs)
        if (pair->to != CODE_OUTSIDE)
            buffer_format(out, "%s%" PRIx64 "%s%" PRIx64 ":%" PRIu64 "\n", indent,
                          offset_of(binary, pair->from), separator, offset_of(binary, pair->to), pair->count);
}

void unsymbolized_write(const struct pgo_binary *binary, const struct pgo_counts *counts, struct buffer *out)
{
    AUTO_VECTOR VECTOR(struct labelled) contexts = {0};
    counts_each (context, counts)
        vector_push(&contexts, (struct labelled){label_of(binary, context), context});
    vector_sort(&contexts, compare_labels);
    const char *indent = counts->has_contexts ? "  " : "";
    vector_each (context, &contexts) {
        if (counts->has_contexts)
            buffer_format(out, "[%s]\n", context->label);
        write_pairs(binary, &context->counts->ranges, indent, "-", out);
        write_pairs(binary, &context->counts->branches, indent, "->", out);
        free(context->label);
    }
}

struct reader {
    struct pgo_binary *binary;
    struct pgo_counts *counts;
    char *rest;
    size_t line;
    u32_vector key;
};

/* The next line that is not blank, without blanks around it, or NULL. */
static char *next_line(struct reader *reader)
{
    for (char *line; (line = text_take_line(&reader->rest));) {
        reader->line++;
        line += strspn(line, " \t");
        for (char *end = line + strlen(line); end > line && strchr(" \t", end[-1]);)
            *--end = '\0';
        if (*line)
            return line;
    }
    return NULL;
}

static bool take_position(const struct reader *reader, const char **text, uint32_t *position,
                          struct error *err)
{
    uint64_t offset;
    if (!text_take_hex(text, &offset))
        return error_set(err, "'%.40s' is not an address", *text);
    uint64_t address = offset + first_page(reader->binary);
    *position = code_position(&reader->binary->code, address);
    return *position != CODE_OUTSIDE || address == OUTSIDE_ADDRESS ||
           error_set(err, "no instruction of %s starts at %" PRIx64 ", so the profile is for another build",
                     reader->binary->path, offset);
}

/* Cuts ":LINE" or ":LINE.DISCRIMINATOR" off a frame. */
static bool take_location(char *frame, location *at)
{
    char *colon = strrchr(frame, ':'), *dot = colon ? strchr(colon, '.') : NULL;
    uint64_t line, discriminator = 0;
    if (dot)
        *dot = '\0';
    if (!colon || colon == frame || !text_to_unsigned(colon + 1, &line) ||
        (dot && !text_to_unsigned(dot + 1, &discriminator)))
        return false;
    *colon = '\0';
    *at = location_of((uint32_t)line, (uint32_t)discriminator);
    return true;
}

static bool read_frame(struct reader *reader, char *frame, bool is_last, struct error *err)
{
    bool is_address = text_starts_with(frame, "0x");
    if (is_address != reader->binary->has_probes)
        return error_set(err, "this context is for a binary %s pseudo probes",
                         is_address ? "with" : "without");
    if (is_address) {
        vector_push(&reader->key, CODE_OUTSIDE);
        return take_position(reader, &(const char *){frame}, vector_last(&reader->key), err);
    }
    struct pgo_site site = {0};
    if (!is_last && !take_location(frame, &site.at))
        return error_set(err, "'%.60s' is not a frame, which is written FUNCTION:LINE", frame);
    site.function = names_intern(&reader->binary->names, frame, strlen(frame));
    vector_push(&reader->key, names_site_number(&reader->binary->names, site));
    return true;
}

static bool read_key(struct reader *reader, char *line, struct error *err)
{
    if (!text_ends_with(line, "]"))
        return error_set(err, "a context lacks its closing bracket");
    line[strlen(line) - 1] = '\0';
    for (char *frame = line + 1; *frame && reader->counts->has_contexts;) {
        char *end = strstr(frame, FRAME_SEPARATOR);
        if (!end)
            return read_frame(reader, frame, true, err);
        *end = '\0';
        if (!read_frame(reader, frame, false, err))
            return false;
        frame = end + strlen(FRAME_SEPARATOR);
    }
    return true;
}

/* `line` holds their number. */
static bool read_pairs(struct reader *reader, const char *line, const char *separator, pair_vector *pairs,
                       struct error *err)
{
    bool are_ranges = !separator[1];
    uint64_t count;
    if (!line || !text_to_unsigned(line, &count))
        return error_set(err, "the number of %s should be here", are_ranges ? "ranges" : "branches");
    while (count--) {
        struct pair_count pair;
        if (!(line = next_line(reader)))
            return error_set(err, "the file ends too soon");
        if (!take_position(reader, &line, &pair.from, err))
            return false;
        bool separated = text_starts_with(line, separator);
        line += separated ? strlen(separator) : 0;
        if (separated && !take_position(reader, &line, &pair.to, err))
            return false;
        if (!separated || *line != ':' || !text_to_unsigned(line + 1, &pair.count) ||
            (are_ranges && (pair.from == CODE_OUTSIDE || pair.from > pair.to)))
            return error_set(err, "it is not %s",
                             are_ranges ? "a range, FIRST-LAST:COUNT" : "a branch, FROM->TO:COUNT");
        vector_push(pairs, pair);
    }
    return true;
}

static bool read_context(struct reader *reader, char *line, struct error *err)
{
    reader->key.count = 0;
    bool labelled = line[0] == '[';
    if (labelled && !read_key(reader, line, err))
        return false;
    struct context_counts *context = counts_context(reader->counts, reader->key.items, reader->key.count);
    return read_pairs(reader, labelled ? next_line(reader) : line, "-", &context->ranges, err) &&
           read_pairs(reader, next_line(reader), "->", &context->branches, err);
}

bool unsymbolized_read(struct pgo_binary *binary, char *text, bool wants_contexts, struct pgo_counts *counts,
                       struct error *err)
{
    if (text_starts_with(text, TEXT_BYTE_ORDER_MARK))
        text += strlen(TEXT_BYTE_ORDER_MARK);
    bool has_contexts = wants_contexts && text[strspn(text, " \t\r\n")] == '[';
    if (table_count(&counts->contexts) && has_contexts != counts->has_contexts)
        return error_set(err, "only some of the inputs have contexts; give --ignore-stack-samples");
    counts->has_contexts = has_contexts;
    struct reader reader = {binary, counts, text};
    bool fine = true;
    for (char *line; fine && (line = next_line(&reader));)
        fine = read_context(&reader, line, err);
    vector_free(&reader.key);
    return fine || error_prefix(err, "line %zu", reader.line);
}
