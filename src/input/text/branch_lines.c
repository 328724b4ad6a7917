#include "input/text/branch_lines.h"

#include "base/text.h"
#include "input/text/limits.h"
#include "input/text/parse.h"

#include <inttypes.h>

#define BLANKS " \t"
#define LOWEST_KERNEL_ADDRESS (UINT64_C(1) << 63)

/* Each digit's value plus one. Nearly all of the input passes through here. */
static const uint8_t hex_values[256] = {['0'] = 1, 2,  3,  4,  5,  6,          7,  8,  9,  10, ['a'] = 11,
                                        12,        13, 14, 15, 16, ['A'] = 11, 12, 13, 14, 15, 16};

/* Returns the end of the digits, or NULL if there are none or too many. */
static inline char *take_hex(char *text, uint64_t *value)
{
    char *at = text;
    uint64_t sum = 0;
    for (unsigned digit; (digit = hex_values[(uint8_t)*at]); at++)
        sum = (sum << 4) + digit - 1;
    *value = sum;
    return at > text && at - text <= 16 ? at : NULL;
}

/* "0xADDRESS", and "(PATH)" if perf was asked for objects. */
static inline char *take_branch_end(char *text, uint64_t *address)
{
    text = text[0] == '0' && text[1] == 'x' ? take_hex(text + 2, address) : NULL;
    if (likely(!text || *text != '('))
        return text;
    text = strstr(text, ")/");
    return text ? text + 1 : NULL;
}

char *branch_lines_find_record(char *line, const char *end)
{
    uint64_t address;
    for (char *at = line; (at = memchr(at, 'x', (size_t)(end - at))); at++) {
        if (at == line || at[-1] != '0' || (at - 1 > line && at[-2] != ' ' && at[-2] != '\t'))
            continue;
        const char *after = take_hex(at + 1, &address);
        if (after && (*after == '/' || *after == '('))
            return at - 1;
    }
    return NULL;
}

static bool read_branches(struct branch_reader *reader, struct place_finder *finder, char *text,
                          struct error *err)
{
    struct branch_sample *sample = &reader->sample;
    while (text[0] == '0' && text[1] == 'x') {
        uint64_t from, to;
        char *at = take_branch_end(text, &from);
        at = at && *at == '/' ? take_branch_end(at + 1, &to) : NULL;
        if (unlikely(!at || (*at != '/' && (uint8_t)*at > ' ')))
            return error_set(err, "'%.40s' is not a branch, which is written 0xFROM/0xTO/FLAGS", text);
        vector_push(&sample->branches, (struct taken_branch){place_find(finder, from), place_find(finder, to),
                                                             at[0] == '/' && at[1] == 'M'});
        while ((uint8_t)*at > ' ')
            at++;
        while (*at == ' ' || *at == '\t')
            at++;
        text = at;
    }
    return !*text || !branch_lines_find_record(text, text + strlen(text)) ||
           error_set(err, "'%.40s' is not a branch, which is written 0xFROM/0xTO/FLAGS", text);
}

/* Most versions of perf write a stack's frames as offsets into their objects, and some as addresses. */
static bool has_offsets(const struct branch_reader *reader, struct place_finder *finder)
{
    vector_each (frame, &reader->frames) {
        if (!frame->path || frame->path[0] != '/' || frame->address >= LOWEST_KERNEL_ADDRESS)
            continue;
        const struct object *object = place_find(finder, frame->address).object;
        if (!object || !text_equal(object->identity.path, frame->path))
            return true;
    }
    return false;
}

static struct object *object_named(const struct branch_reader *reader, const struct place_finder *finder,
                                   const char *path)
{
    const struct mapping *mapping = space_find_path(finder->first, path);
    if (!mapping)
        mapping = space_find_path(finder->second, path);
    return mapping
               ? mapping->object
               : objects_intern(reader->mappings->objects, &(struct object_identity){OBJECT_FILE, path}, 0);
}

static void place_frames(struct branch_reader *reader, struct place_finder *finder)
{
    struct branch_sample *sample = &reader->sample;
    bool offsets = has_offsets(reader, finder);
    const char *path = "";
    struct object *object = NULL;
    vector_each (frame, &reader->frames) {
        if (offsets && frame->path && !text_equal(frame->path, path))
            object = object_named(reader, finder, path = frame->path);
        vector_push(&sample->frames, offsets && frame->path ? (struct code_place){object, frame->address}
                                                            : place_find(finder, frame->address));
    }
    sample->has_stack = true;
    sample->ip = sample->frames.items[0];
    if (sample->branches.count && sample->branches.items[0].to.object) {
        reader->with_stack++;
        reader->with_stray_stack += !sample->ip.object && sample->ip.offset < LOWEST_KERNEL_ADDRESS;
    }
}

/* Starts a sample in the spaces of its process. */
static struct place_finder begin_sample(struct branch_reader *reader)
{
    const struct text_mappings *mappings = reader->mappings;
    struct branch_sample *sample = &reader->sample;
    int32_t pid = text_mappings_pid(mappings, reader->tid);
    sample->count = reader->repeats ? reader->repeats : 1;
    sample->other_process = pid && reader->pids->count && !int_vector_has(reader->pids, pid);
    sample->other_event = reader->other_event;
    sample->link_addresses = !mappings->any;
    sample->has_stack = false;
    sample->ip = (struct code_place){0};
    sample->frames.count = sample->branches.count = 0;
    reader->without_pid += !pid;
    if (!pid && reader->pids->count)
        return (struct place_finder){.first = text_mappings_space(mappings, reader->pids->items[0])};
    /* A forked child whose FORK line is missing runs code that only its parent mapped. */
    return (struct place_finder){pid ? text_mappings_space(mappings, pid) : NULL, mappings->shared};
}

static void end_sample(struct branch_reader *reader)
{
    struct branch_consumer *consumer = reader->mappings->consumer;
    reader->sample.other_event &= !reader->sample.branches.count;
    reader->sample.has_stack &= consumer->wants_stacks;
    consumer->take(consumer, reader->worker, &reader->sample);
    reader->repeats = 0;
}

static void forget_header(struct branch_reader *reader)
{
    reader->frames.count = 0;
    reader->tid = 0;
    reader->open = reader->other_event = false;
}

static void take_address_sample(struct branch_reader *reader, uint64_t address)
{
    struct place_finder finder = begin_sample(reader);
    reader->sample.ip = place_find(&finder, address);
    end_sample(reader);
}

/* No branches came. Addresses that were not indented as a stack is were each a sample. */
static void flush_frames(struct branch_reader *reader)
{
    if (reader->open && reader->frames.count) {
        struct place_finder finder = begin_sample(reader);
        place_frames(reader, &finder);
        end_sample(reader);
    } else {
        vector_each (frame, &reader->frames)
            take_address_sample(reader, frame->address);
    }
    forget_header(reader);
}

/* Whether the text is one hexadecimal number between blanks. */
static bool is_lone_address(char *text, uint64_t *address)
{
    text = take_hex(text + strspn(text, BLANKS), address);
    return text && !text[strspn(text, BLANKS)];
}

static void take_task(struct branch_reader *reader, const struct text_header *header)
{
    reader->tid = MAX(header->identity.pid, 0);
    reader->other_event = header->trace != NULL;
}

/* What stands before the branches on their line. */
static void read_prefix(struct branch_reader *reader, char *prefix)
{
    uint64_t address;
    struct text_header header;
    flush_frames(reader);
    if (!is_lone_address(prefix, &address)) {
        if (text_parse_header(prefix, true, &header))
            take_task(reader, &header);
        return;
    }
    /* One number is an address, unless it is the pid of a process that we know. */
    char *end;
    int32_t tid = (int32_t)strtol(prefix, &end, 10);
    if (end - prefix <= 8 && (uint8_t)*end <= ' ' &&
        text_mappings_space(reader->mappings, text_mappings_pid(reader->mappings, tid)))
        reader->tid = tid;
}

static bool read_branch_line(struct branch_reader *reader, char *line, char *record, struct error *err)
{
    if (line + strspn(line, BLANKS) < record) {
        record[-1] = '\0';
        read_prefix(reader, line);
    }
    struct place_finder finder = begin_sample(reader);
    if (!text_limits_check_frames(reader->frames.count, err) || !read_branches(reader, &finder, record, err))
        return false;
    if (reader->frames.count)
        place_frames(reader, &finder);
    end_sample(reader);
    forget_header(reader);
    return true;
}

static bool read_frame(struct branch_reader *reader, char *line, struct error *err)
{
    struct text_frame frame = {0};
    if (!is_lone_address(line, &frame.address) && !text_parse_frame(line, &frame))
        return error_set(err, "'%.40s' is not a frame", line + strspn(line, BLANKS));
    if (!frame.inlined)
        vector_push(&reader->frames, (struct written_frame){frame.address, frame.object});
    reader->open |= line[0] == '\t';
    return !reader->open || text_limits_check_frames(reader->frames.count, err);
}

static bool read_header(struct branch_reader *reader, char *line, struct error *err)
{
    struct text_header header;
    struct text_frame frame;
    flush_frames(reader);
    if (!text_parse_header(line, true, &header))
        return error_set(err, "it is not a line of `perf script` output");
    take_task(reader, &header);
    reader->open = !header.frame;
    if (header.frame && text_parse_frame(header.frame, &frame)) {
        take_address_sample(reader, frame.address);
        forget_header(reader);
    }
    return true;
}

/* `next` is the first character of the next line. */
static bool read_line(struct branch_reader *reader, char *line, char *end, char next, struct error *err)
{
    char *record = branch_lines_find_record(line, end), *sideband;
    uint64_t number;
    if (record && !memmem(line, (size_t)(record - line), TEXT_SIDEBAND_MARK, strlen(TEXT_SIDEBAND_MARK)))
        return read_branch_line(reader, line, record, err);
    if (!line[strspn(line, BLANKS)] || text_is_comment(line)) {
        flush_frames(reader);
        return true;
    }
    if (line[0] == '\t')
        return read_frame(reader, line, err);
    if ((sideband = strstr(line, TEXT_SIDEBAND_MARK))) {
        flush_frames(reader);
        return text_mappings_take(reader->mappings, sideband, err);
    }
    if (!line[strspn(line, "0123456789")] && !reader->repeats && !reader->open) {
        flush_frames(reader);
        return (text_to_unsigned(line, &reader->repeats) && reader->repeats) ||
               error_set(err, "a sample cannot be repeated %.40s times", line);
    }
    bool heads_stack = next == '\t' && !reader->frames.count && end[-1] == ' ';
    if (!heads_stack && is_lone_address(line, &number))
        return read_frame(reader, line, err);
    return read_header(reader, line, err);
}

bool branch_lines_read(struct branch_reader *reader, char *text, size_t size, struct error *err)
{
    const char *sample = text;
    for (char *line = text, *end; line < text + size; line = end + 1, reader->line++) {
        end = memchr(line, '\n', (size_t)(text + size - line));
        char *stop = end > line && end[-1] == '\r' ? end - 1 : end;
        *stop = '\0';
        if (!reader->open || (line[0] != '\t' && !text_is_branch(line)))
            sample = line;
        if (!text_limits_check_sample((size_t)(stop - sample), err) ||
            !read_line(reader, line, stop, (char)(end + 1 < text + size ? end[1] : '\0'), err))
            return error_prefix(err, "line %" PRIu64, reader->line);
    }
    flush_frames(reader);
    return true;
}

void branch_reader_free(struct branch_reader *reader)
{
    branch_sample_free(&reader->sample);
    vector_free(&reader->frames);
}
