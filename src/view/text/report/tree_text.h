/* The call tree under a row of a report, drawn as perf draws it. One thread at a time. */
#pragma once

#include "profile/call_tree.h"
#include "profile/rows.h"

struct tree_style {
    bool callers_first; /* from the root of a stack to its leaf */
    double threshold;   /* the share of an event's total that a branch needs */
};

struct tree_text {
    const struct profile *profile;
    const struct projection *sites;
    struct tree_style style;
    struct call_tree tree;
    tree_node_vector nodes;
    struct buffer indent;

    /* Of the tree that is being drawn. */
    struct buffer *out;
    uint64_t total;
    size_t max_depth;
};

/* The profile has been flattened, and `sites` are those of its rows. */
void tree_text_open(struct tree_text *text, const struct profile *profile, const struct projection *sites,
                    struct tree_style style);
void tree_text_close(struct tree_text *text);

/* The weight that a branch needs. */
uint64_t tree_text_min_weight(struct tree_style style, uint64_t total);

/*
 * Appends the tree of the samples that a row lists, if any branch is heavy enough. Shares are of `total`, and
 * `weight` is the row's own. The report has `tree_count` trees in all.
 */
void tree_text_add(struct tree_text *text, struct buffer *out, const struct row *row, uint64_t weight,
                   uint64_t total, size_t tree_count);
