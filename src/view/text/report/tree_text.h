/* The call tree or the call chains under a row of a report, drawn as perf draws them. One thread at a time.
 */
#pragma once

#include "profile/call_tree.h"
#include "profile/rows.h"

enum tree_mode {
    TREE_GRAPH,
    TREE_FLAT,    /* each chain by itself, with a line for each function */
    TREE_FRACTAL, /* shares are of the level above */
    TREE_FOLDED   /* each chain on one line */
};

/* What tells frames apart. */
enum tree_key {
    TREE_BY_FUNCTION,
    TREE_BY_LINE,
    TREE_BY_ADDRESS
};

enum tree_value {
    TREE_PERCENT,
    TREE_PERIOD,
    TREE_COUNT
};

struct tree_style {
    bool callers_first; /* from the root of a stack to its leaf */
    double threshold;   /* the share that a branch needs */
    enum tree_mode mode;
    enum tree_key key;
    enum tree_value value;
    size_t print_limit;    /* of the branches at a fork, or of the chains of a row; 0 for none */
    const char *separator; /* of folded frames, or NULL */
};

struct tree_text {
    const struct profile *profile;
    const struct projection *sites;
    struct tree_style style;
    struct call_tree tree;
    tree_node_vector nodes;
    struct buffer indent;
    uint32_t *locations; /* see call_tree_by_location(); or NULL */

    /* Of the tree that is being drawn. */
    struct buffer *out;
    uint64_t total;
    size_t max_depth;
};

/* The profile has been flattened, and `sites` are those of its rows. */
void tree_text_open(struct tree_text *text, const struct profile *profile, const struct projection *sites,
                    struct tree_style style);
void tree_text_close(struct tree_text *text);

/* The weight that a branch needs whatever is above it. */
uint64_t tree_text_min_weight(struct tree_style style, uint64_t total);

/*
 * Appends the tree of the samples that a row lists, if any branch is heavy enough. Shares are of `total`, and
 * `weight` is the row's own. The report has `tree_count` trees in all.
 */
void tree_text_add(struct tree_text *text, struct buffer *out, const struct row *row, uint64_t weight,
                   uint64_t total, size_t tree_count);
