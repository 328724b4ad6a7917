#include "binary/jit.h"

#include "base/file.h"
#include "base/map.h"
#include "base/text.h"

#include <errno.h>

#define DUMP_MAGIC 0x4A695444
#define DUMP_HEADER_SIZE 40
#define DUMP_FLAG_CPU_COUNTER 1
#define ENTRY_HEADER_SIZE 16
#define LARGEST_MAP (2048 * MIB)
#define LONGEST_ENTRY_START (64 * KIB)

enum {
    ENTRY_LOAD,
    ENTRY_MOVE
};

bool jit_read_map(int fd, symbol_table *out, struct arena *arena, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    struct stat status;
    if (fstat(fd, &status) == 0 && (uint64_t)status.st_size > LARGEST_MAP)
        return error_set(err, "not used, since it is over the limit of 2 GiB");
    if (!file_read_rest(fd, &text))
        return error_system(err, errno, "cannot read it");
    size_t number = 0, first_bad = 0;
    char *rest = buffer_terminate(&text);
    if (text_starts_with(rest, "\xef\xbb\xbf"))
        rest += 3;
    /* "START SIZE name", in hexadecimal */
    for (const char *line; (line = text_take_line(&rest));) {
        uint64_t start, size;
        number++;
        line += strspn(line, " \t");
        if (!*line)
            continue;
        bool valid = text_take_hex(&line, &start);
        line += strspn(line, " \t");
        if (valid && text_take_hex(&line, &size) && (*line == ' ' || *line == '\t') && line[1])
            vector_push(out, (struct symbol){.start = start,
                                             .end = saturating_add(start, size),
                                             .since = number,
                                             .name = arena_string(arena, line + 1)});
        else if (*rest && !first_bad)
            first_bad = number;
    }
    return !first_bad ||
           error_set(err, "line %zu is not \"START SIZE name\", and such lines were skipped", first_bad);
}

static void read_entry(uint32_t kind, uint64_t time, struct cursor *in, struct map *names, symbol_table *out,
                       struct arena *arena)
{
    cursor_skip(in, 2 * sizeof(uint32_t) + sizeof(uint64_t)); /* pid, tid and the mapping's address */
    if (kind == ENTRY_MOVE)
        cursor_u64(in); /* where it was */
    uint64_t start = cursor_u64(in), size = cursor_u64(in), index = cursor_u64(in);
    const char *name = kind == ENTRY_MOVE ? map_get(names, index) : arena_string(arena, cursor_string(in));
    if (cursor_overran(in) || !name)
        return;
    map_put(names, index, (void *)name);
    vector_push(out, (struct symbol){
                         .start = start, .end = saturating_add(start, size), .since = time, .name = name});
}

bool jit_read_dump(int fd, symbol_table *out, struct arena *arena, bool *monotonic, struct error *err)
{
    uint8_t header[DUMP_HEADER_SIZE];
    if (file_read_at(fd, header, sizeof header, 0) != sizeof header || load_u32(header) != DUMP_MAGIC)
        return error_set(err, "it is not a jitdump file in this machine's byte order");
    *monotonic = !(load_u64(header + 32) & DUMP_FLAG_CPU_COUNTER);

    /* Most of the file is copies of the code, so read only the start of each entry. */
    AUTO_FREE uint8_t *body = memory_allocate(LONGEST_ENTRY_START);
    struct map names = {0};
    bool valid = true;
    for (uint64_t at = load_u32(header + 8);
         valid && file_read_at(fd, header, ENTRY_HEADER_SIZE, at) == ENTRY_HEADER_SIZE;) {
        uint32_t kind = load_u32(header), size = load_u32(header + 4);
        if (size < ENTRY_HEADER_SIZE) {
            valid = error_at(err, at, "an entry claims a size of %u bytes, and the rest was skipped", size);
        } else if (kind == ENTRY_LOAD || kind == ENTRY_MOVE) {
            ssize_t got = file_read_at(fd, body, MIN(size - ENTRY_HEADER_SIZE, LONGEST_ENTRY_START),
                                       at + ENTRY_HEADER_SIZE);
            struct cursor in = cursor_over(bytes_of(body, (size_t)MAX(got, 0)));
            read_entry(kind, load_u64(header + 8), &in, &names, out, arena);
        }
        at += size;
    }
    map_free(&names);
    return valid;
}
