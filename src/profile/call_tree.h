/*
 * The call tree of a profile's samples, from their roots or their leaves.
 *
 * A node is a range of the samples, and splitting it sorts them by the next function in their stacks. A view
 * splits only the nodes that it will show, so the cost follows that, and not the millions of nodes that the
 * whole tree may have. One thread at a time.
 */
#pragma once

#include "profile/profile.h"

/* A sample on its way through the tree. */
struct walker {
    const struct profile_sample *sample;
    uint32_t position; /* of the next function in its stack; out of range at the end */
    uint32_t function;
};

struct tree_node {
    uint32_t function, depth;
    uint32_t first, count; /* its walkers */
    uint64_t weight;
};

typedef VECTOR(struct tree_node) tree_node_vector;

struct call_tree {
    /* For the owner to set. */
    bool from_root;
    bool heaviest_first;           /* or else children are in the order of their functions */
    uint64_t min_weight;           /* lighter children get no node */
    VECTOR(struct walker) walkers; /* of the root */

    VECTOR(struct walker) spare;
    uint32_t *functions;        /* by location */
    struct tree_tally *tallies; /* by function, and then for the walkers that end; all zero between splits */
    uint32_t function_count;
    u32_vector seen;
};

/* The profile has been flattened. */
void call_tree_open(struct call_tree *tree, const struct profile *profile, bool from_root);

/* Has it tell all locations apart. A node's `function` is then an index in the result, which the caller
 * frees. */
uint32_t *call_tree_by_location(struct call_tree *tree, const struct profile *profile);
void call_tree_close(struct call_tree *tree);

/* A walker that leaves out so many functions at the start of a sample's stack. */
static inline struct walker call_tree_walker(const struct call_tree *tree,
                                             const struct profile_sample *sample, uint32_t skipped)
{
    return (struct walker){sample, tree->from_root ? sample->depth - 1 - skipped : skipped};
}

/* Adds all of the profile's samples, and returns the root. */
struct tree_node call_tree_add_all(struct call_tree *tree, const struct profile *profile);

/*
 * Appends a node's children. Returns how many of its walkers belong to none of them; those come first. The
 * walkers of each child keep their order.
 */
uint32_t call_tree_split(struct call_tree *tree, struct tree_node node, tree_node_vector *children);

/* The counts of a node's samples. */
struct counts call_tree_counts(const struct call_tree *tree, struct tree_node node);

/* Right after a node has been split: whether the stack of one of its walkers ends in it. */
static inline bool call_tree_has_ended(const struct call_tree *tree, const struct walker *walker)
{
    return walker->function == tree->function_count;
}
