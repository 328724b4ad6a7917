/*
 * gcc's notes and counts. A .gcno file has the flow graph of each function of one object file, as it is after
 * early inlining, and a .gcda file has a counter for each arc that is not on a spanning tree of that graph.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/map.h"
#include "base/table.h"

#define GCOV_TAG_FUNCTION 0x01000000

/* A line, and its file's base name, since DWARF and notes spell folders differently. */
typedef uint64_t file_line;

file_line file_line_of(const char *path, uint32_t line);

/* A sorted vector, without repeats. */
typedef VECTOR(file_line) line_set;

void line_set_add(line_set *set, file_line line);
bool line_set_has(const line_set *set, file_line line);

enum {
    ENTRY_BLOCK,
    EXIT_BLOCK,
};

/* gcc's flags. A fake arc leaves a call that may not return, or stands for a longjmp or a computed goto. */
enum {
    ARC_ON_TREE = 1,
    ARC_FAKE = 2,
    ARC_FALLTHROUGH = 4,
};

struct gcov_arc {
    uint32_t from, to, flags;
    uint64_t count;
};

struct gcov_block {
    u32_vector in, out; /* arcs; gcc's fake ones come last in `out` */
    uint32_t real_out;  /* how many of those are not fake */
    bool ends_in_call;
    line_set lines;
};

struct gcov_target {
    const struct gcov_function *function;
    uint64_t count;
};

/* The notes do not say which calls are indirect, so these come from the machine code. */
struct gcov_indirect_call {
    uint64_t site;    /* a hash of its place in the source */
    uint32_t block;   /* that of its hottest copy */
    uint64_t hottest; /* the count of that copy */
    uint64_t count;   /* of all copies */
    VECTOR(struct gcov_target) targets;
};

struct gcov_function {
    char *name;
    file_line start;
    uint32_t ident; /* in its first unit */
    uint32_t lineno_checksum, cfg_checksum;
    VECTOR(struct gcov_block) blocks;
    VECTOR(struct gcov_arc) arcs; /* the last is ours: it leads from the exit back to the entry */
    VECTOR(struct gcov_indirect_call) indirect_calls;
    line_set lines;
    bool has_fake_entries;
    struct gcov_function *next_on_line; /* another that starts at the same line number, in any file */
    size_t unit;                        /* the first that has it */
    bool is_own;                        /* it is written in a source file, and not in a header */
    bool is_linked;                     /* a binary has its code */
};

static inline const struct gcov_block *block_at(const struct gcov_function *function, uint32_t number)
{
    return &function->blocks.items[number];
}

static inline bool block_ends_in_test(const struct gcov_block *block)
{
    return block->real_out > 1 && !block->ends_in_call;
}

struct gcov_member {
    uint32_t ident;
    struct gcov_function *function;
};

/* One .gcno file. */
struct gcov_unit {
    char *path;
    uint32_t version, stamp;
    VECTOR(struct gcov_member) members;
};

struct notes {
    VECTOR(struct gcov_unit) units;
    struct table functions; /* by their records, so units share an inline function */
    struct map by_line;
};

#define NOTES_EMPTY ((struct notes){.functions = TABLE_OF(struct gcov_function)})
void notes_free(struct notes *notes);

/* Adds a unit, from the contents of its file. The error does not name the file. */
bool notes_read(struct notes *notes, const char *path, struct bytes contents, struct error *err);

#define notes_each_on_line(function, notes, line)                                     \
    for (struct gcov_function *function = map_get(&(notes)->by_line, line); function; \
         function = function->next_on_line)

typedef VECTOR(const struct gcov_unit *) unit_vector;

/* A folder may hold other programs' units too. The caller frees the vector. */
unit_vector notes_linked_units(const struct notes *notes);

/* The greatest count of any arc, against which gcc judges what is hot. */
uint64_t notes_greatest_count(const struct notes *notes);
