/* The boxes of a flame graph's picture: a call tree, grown from its heaviest calls to its lightest up to a
 * limit. */
#pragma once

#include "profile/compare/comparison.h"

/* These stand in for a function. */
#define FLAME_ALL NO_ID
#define FLAME_PRUNED (NO_ID - 1) /* all the calls from one box that were too small to keep */

struct flame_box {
    uint32_t function, parent, depth;
    float standard_error; /* of its change, from change_standard_error() */
    struct counts counts[SIDES];
    uint64_t waiting; /* the part of its weight that is waits */
};

struct flame {
    VECTOR(struct flame_box) boxes; /* the root first; then each before its children */
    bool is_pruned;
    struct counts pruned; /* of the new side */
};

struct flame_limits {
    size_t boxes;
    uint32_t depth;
    uint64_t min_weight; /* of a box, over both sides */
};

void flame_open(struct flame *flame, const struct comparison *comparison, struct flame_limits limits);
void flame_close(struct flame *flame);
