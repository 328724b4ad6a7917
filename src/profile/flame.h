/*
 * The boxes of a flame graph.
 *
 * The tree grows from its heaviest calls to its lightest, and stops at a limit. So the cost follows what can
 * be shown, and not the whole of a tree that may have millions of nodes.
 */
#pragma once

#include "profile/calls.h"

/* These stand in for a function. */
#define FLAME_ALL UINT32_MAX
#define FLAME_PRUNED (UINT32_MAX - 1) /* all the calls from one box that were too small to keep */

/* A lane holds the stacks of one thread, on one side, that either wait or run. */
#define FLAME_LANES_OF_THREAD 4

static inline uint32_t flame_lane(const struct call_stack *stack)
{
    return stack->thread * FLAME_LANES_OF_THREAD + stack->side * 2U + stack->waiting;
}

static inline enum side flame_lane_side(uint32_t lane)
{
    return lane >> 1 & 1;
}

static inline bool flame_lane_waits(uint32_t lane)
{
    return lane & 1;
}

struct flame_share {
    uint32_t lane;
    struct counts counts;
};

struct flame_box {
    uint32_t function, parent, depth;
    uint32_t first_share, share_count; /* of the stacks that end here */
    float standard_error;              /* of its change, from change_standard_error() */
};

struct flame {
    const struct calls *calls;
    bool inverted;
    uint32_t *order; /* of the stacks, so that those of each node are together */
    VECTOR(struct flame_node) nodes;

    uint64_t heaviest_pruned;       /* over both sides; or 0 if nothing is pruned */
    VECTOR(struct flame_box) boxes; /* the root first; then each before its children */
    VECTOR(struct flame_share) shares;
};

struct flame_limits {
    size_t boxes;
    uint32_t depth;
    uint64_t least; /* weight of a box, over both sides */
};

/* An inverted graph starts from the leaves. */
void flame_open(struct flame *flame, const struct calls *calls, bool inverted, struct flame_limits limits);
void flame_close(struct flame *flame);

/* Lists the boxes again, without those under a higher limit. */
void flame_prune(struct flame *flame, uint64_t least);

/* The share of the new side whose stacks end in a pruned box. */
double flame_pruned_share(const struct flame *flame);
