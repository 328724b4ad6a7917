#include "binary/symbols/jit.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/symbols/jitdump.h"

#include <errno.h>

#define LARGEST_MAP (2048 * MIB)
#define LONGEST_ENTRY_START (64 * KIB)
#define MAX_UNFILTERED_SIZE (8 * MIB)
#define MAP_CHUNK_SIZE (256 * KIB)

struct wanted_address {
    uint64_t address;
    uint64_t since; /* of the code that was there at the first time; older code is not wanted */
};

/* With wanted addresses, a file is read twice: the first pass finds their `since`, and keeps nothing. */
struct reader {
    int fd;
    symbol_table *out;
    struct arena *arena;
    VECTOR(struct wanted_address) wanted; /* sorted */
    uint64_t first_time, last_time;
    uint64_t start, end; /* of a dump's entries, as far as their sizes lead */
    uint64_t latest;     /* of its code's times */
    bool is_first_pass;
    struct map names; /* by a dump's code index; the first pass marks those moved to a wanted address */
};

static int compare_wanted(const void *left, const void *right)
{
    return COMPARE(((const struct wanted_address *)left)->address,
                   ((const struct wanted_address *)right)->address);
}

static bool read_filtered(struct reader *reader, const struct jit_query *query,
                          bool (*read_once)(struct reader *reader, struct error *err), struct error *err)
{
    struct stat status;
    if (query && fstat(reader->fd, &status) == 0 && (uint64_t)status.st_size > MAX_UNFILTERED_SIZE)
        map_each (slot, query->addresses)
            vector_push(&reader->wanted, (struct wanted_address){slot->key});
    vector_sort(&reader->wanted, compare_wanted);
    reader->is_first_pass = true;
    if (reader->wanted.count)
        read_once(reader, err);
    reader->is_first_pass = false;
    bool valid = read_once(reader, err);
    vector_free(&reader->wanted);
    map_free(&reader->names);
    return valid;
}

static bool is_wanted(struct reader *reader, const struct symbol *code)
{
    if (!reader->wanted.count)
        return true;
    if (code->since > reader->last_time || code->start == code->end)
        return false;
    bool found = false;
    size_t i;
    vector_count_up_to(i, &reader->wanted, address, code->end - 1);
    while (i-- && reader->wanted.items[i].address >= code->start) {
        struct wanted_address *wanted = &reader->wanted.items[i];
        found |= code->since >= wanted->since;
        if (reader->is_first_pass && code->since <= reader->first_time)
            wanted->since = MAX(wanted->since, code->since);
    }
    return found;
}

/* "START SIZE name", in hexadecimal. Returns false if it is neither that nor blank. */
static bool read_line(struct reader *reader, const char *line, size_t number)
{
    uint64_t start, size;
    if (!line)
        return true;
    if (number == 1 && text_starts_with(line, TEXT_BYTE_ORDER_MARK))
        line += 3;
    line += strspn(line, " \t");
    if (!*line)
        return true;
    if (!text_take_hex(&line, &start))
        return false;
    line += strspn(line, " \t");
    if (!text_take_hex(&line, &size) || (*line != ' ' && *line != '\t') || !line[1])
        return false;
    struct symbol code = {.start = start, .end = saturating_add(start, size), .since = number};
    if (is_wanted(reader, &code) && !reader->is_first_pass) {
        code.name = arena_string(reader->arena, line + 1);
        vector_push(reader->out, code);
    }
    return true;
}

static bool read_map_once(struct reader *reader, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t number = 0, first_bad = 0;
    for (uint64_t offset = 0;;) {
        /* Without a newline so far, take as much again. */
        size_t room = MAX(MAP_CHUNK_SIZE, text.size);
        ssize_t got = file_read_at(reader->fd, buffer_room(&text, room), room, offset);
        if (got < 0)
            return error_system(err, errno, "cannot read it");
        if (!got)
            break;
        offset += (uint64_t)got;
        text.size += (size_t)got;
        size_t used = 0;
        for (uint8_t *end; (end = memchr(text.data + used, '\n', text.size - used));) {
            char *line = (char *)text.data + used;
            used = (size_t)(end + 1 - text.data);
            if (!read_line(reader, text_take_line(&line), ++number) && !first_bad)
                first_bad = number;
        }
        buffer_drop_front(&text, used);
    }
    char *last = buffer_terminate(&text);
    read_line(reader, text_take_line(&last), number + 1);
    return !first_bad ||
           error_set(err, "line %zu is not \"START SIZE name\", and such lines were skipped", first_bad);
}

bool jit_read_map(int fd, const struct jit_query *query, symbol_table *out, struct arena *arena,
                  struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && (uint64_t)status.st_size > LARGEST_MAP)
        return error_set(err, "not used, since it is over the limit of 2 GiB");
    struct reader reader = {fd, out, arena, .first_time = UINT64_MAX, .last_time = UINT64_MAX};
    return read_filtered(&reader, query, read_map_once, err);
}

static void read_entry(struct reader *reader, uint32_t kind, uint64_t time, struct cursor *in)
{
    cursor_skip(in, 2 * sizeof(uint32_t) + sizeof(uint64_t)); /* pid, tid and the mapping's address */
    if (kind == JITDUMP_CODE_MOVE)
        cursor_u64(in); /* where it was */
    uint64_t start = cursor_u64(in), size = cursor_u64(in), index = cursor_u64(in);
    const char *known = map_get(&reader->names, index),
               *name = kind == JITDUMP_CODE_MOVE ? known : cursor_string(in);
    if (cursor_overran(in))
        return;
    struct symbol code = {.start = start, .end = saturating_add(start, size), .since = time, .name = name};
    reader->latest = MAX(reader->latest, time);
    bool wanted = is_wanted(reader, &code);
    if (reader->is_first_pass) {
        if (wanted && kind == JITDUMP_CODE_MOVE)
            map_put(&reader->names, index, "");
        return;
    }
    if (kind == JITDUMP_CODE_LOAD && (wanted || known)) {
        code.name = arena_string(reader->arena, name);
        map_put(&reader->names, index, (void *)code.name);
    }
    if (wanted && code.name && *code.name)
        vector_push(reader->out, code);
}

static bool read_dump_once(struct reader *reader, struct error *err)
{
    /* Most of the file is copies of the code, so read only the start of each entry. */
    AUTO_FREE uint8_t *body = memory_allocate(LONGEST_ENTRY_START);
    uint8_t header[JITDUMP_ENTRY_HEADER_SIZE];
    for (uint64_t at = reader->start; file_read_at(reader->fd, header, sizeof header, at) == sizeof header;) {
        uint32_t kind = load_u32(header), size = load_u32(header + 4);
        if (size < JITDUMP_ENTRY_HEADER_SIZE)
            return error_at(err, at, "an entry claims a size of %u bytes, and the rest was skipped", size);
        if (kind == JITDUMP_CODE_LOAD || kind == JITDUMP_CODE_MOVE) {
            ssize_t got =
                file_read_at(reader->fd, body, MIN(size - JITDUMP_ENTRY_HEADER_SIZE, LONGEST_ENTRY_START),
                             at + JITDUMP_ENTRY_HEADER_SIZE);
            struct cursor in = cursor_over(bytes_of(body, (size_t)MAX(got, 0)));
            read_entry(reader, kind, load_u64(header + 8), &in);
        }
        reader->end = at += size;
    }
    return true;
}

bool jit_read_dump(int fd, const struct jit_query *query, symbol_table *out, struct arena *arena,
                   struct jit_dump_state *state, struct error *err)
{
    struct jitdump_header header;
    if (!jitdump_read_header(fd, &header))
        return error_set(err, "it is not a jitdump file in this machine's byte order");
    state->monotonic = header.monotonic;
    struct reader reader = {
        fd, out, arena, .first_time = UINT64_MAX, .last_time = UINT64_MAX, .start = header.size};
    if (query && state->monotonic) {
        reader.first_time = query->first_time;
        reader.last_time = query->last_time;
    }
    bool valid = read_filtered(&reader, query, read_dump_once, err);
    struct stat status;
    if (fstat(fd, &status) == 0 && (uint64_t)status.st_size != reader.end)
        state->cut_at = reader.latest;
    return valid;
}
