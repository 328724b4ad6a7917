/*
 * The call tree under each row of a report.
 *
 * A tree is grown from its root by splitting the stacks that reach each node, and a branch below the
 * threshold is never entered. So the cost follows what is printed, and not the whole of every tree.
 */
#pragma once

#include "profile/rows.h"

/* Stands in for the levels that a caller's tree leaves to the rows of its leaves. */
#define TREE_CUT UINT32_MAX

struct tree_node {
    uint32_t site; /* in the forest's functions, or TREE_CUT */
    struct counts counts;
    struct tree_node *children, *next; /* the heaviest first */
};

struct tree_options {
    bool callers_first; /* from the root of a stack to its leaf */
    bool cumulative;    /* rows count all the stacks that pass through them */
    double threshold;   /* the share of an event's total that a branch needs */
};

struct forest {
    struct sites functions;
    struct tree_node **roots; /* by row index: a list, which may be empty */
    struct arena *arenas;
    size_t arena_count;
};

void forest_open(struct forest *forest, const struct rows *rows, struct tree_options options);
void forest_close(struct forest *forest);
