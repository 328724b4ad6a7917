/*
 * One unit's DWARF line table, of version 2 to 5. Nothing in it is trusted.
 *
 * libdw refuses a whole table if one discriminator needs more than 24 bits, and clang writes those for pseudo
 * probes and for flow-sensitive profiles.
 */
#pragma once

#include "base/cursor.h"
#include "base/memory.h"

struct line_sections {
    struct bytes lines, line_strings, strings;
};

struct line_row {
    uint64_t address;
    uint32_t file, line, column, discriminator;
};

/* Rows for one run of addresses. */
struct line_sequence {
    uint64_t start, end;
    size_t first, count;
};

/* All zeros is an empty table. */
struct line_table {
    VECTOR(struct line_row) rows;
    VECTOR(struct line_sequence) sequences;
    string_vector files; /* with their folders, which may be relative; NULL where there is none */
};

/* `folder` is DW_AT_comp_dir, or NULL. On damage it returns false, and keeps the sequences before it. */
bool line_table_read(struct line_table *table, const struct line_sections *sections, uint64_t offset,
                     const char *folder);
void line_table_free(struct line_table *table);

/* These return NULL if there is none. */
const struct line_row *line_table_find(const struct line_table *table, uint64_t address);
const char *line_table_file(const struct line_table *table, uint64_t number);
