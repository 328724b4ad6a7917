/*
 * Frames as a view tells them apart: by object, function or line, with inlined calls spread out.
 *
 * Each frame has a run of slots, one for each function that it stands for, the innermost first. A grouping
 * then gives each slot a site, and slots that look alike share one. Built by one thread, then only read.
 */
#pragma once

#include "profile/profile.h"

#define SITE_TRUNCATED "[truncated]"

struct slots {
    const struct frames *frames;
    uint32_t *first;    /* by frame id, and then the end */
    uint32_t truncated; /* the slot that stands for the missing part of a stack; it is the last */
};

/* Every frame must have been named. */
void slots_open(struct slots *slots, const struct frames *frames, bool with_inlines);
void slots_close(struct slots *slots);

/* Appends a stack's slots, the innermost first. A sample without a stack has those of its leaf. */
void slots_of_stack(const struct slots *slots, const struct counted_stack *stack, u32_vector *out);

enum site_field {
    SITE_OBJECT = 1 << 0,
    SITE_FUNCTION = 1 << 1,
    SITE_FILE = 1 << 2,
    SITE_LINE = 1 << 3,
};

/* What was not asked for is zero. Equal strings have equal pointers. It has no padding. */
struct site {
    const char *object;
    const char *function;        /* NULL if there is no name, and then `address` stands in */
    const struct symbol *symbol; /* tells apart functions of one name */
    uint64_t address;
    const char *file;
    const char *line_fallback; /* "function+18", where there is no line */
    uint32_t line;
    uint16_t in_kernel, inlined;
};

struct sites {
    struct table all, texts;
    uint32_t *of_slot;
    uint32_t *of_leaf; /* by frame id: its real function, as in perf, but its innermost line */
};

void sites_open(struct sites *sites, const struct slots *slots, unsigned fields);
void sites_close(struct sites *sites);

/* An order for sites that does not depend on how threads happened to number them. */
int sites_compare(const struct site *a, const struct site *b);

static inline const struct site *sites_at(const struct sites *sites, uint32_t id)
{
    return table_key(&sites->all, table_at(&sites->all, id));
}
