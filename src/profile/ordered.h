/*
 * A profile's shards as one list of distinct stacks, in an order that does not depend on how threads happened
 * to share the work. Built by one thread, then only read.
 */
#pragma once

#include "profile/profile.h"

/* What tells two places in an object apart. */
enum ordered_grain {
    ORDERED_BY_ADDRESS,
    ORDERED_BY_FUNCTION
};

struct ordered_stack {
    uint64_t hash;
    struct counts counts;
    const uint32_t *places; /* the leaf, and then the stack from its innermost frame */
    uint32_t context;
    uint32_t depth : 31, truncated : 1; /* a sample without a stack has its leaf for one */
};

struct ordered {
    VECTOR(struct frame *) places; /* a frame for each, object by object */
    VECTOR(struct context) contexts;
    VECTOR(struct ordered_stack) stacks;
    struct arena arena;
};

/* The frames must have been named. `events` says by index which to take. Branches are not told apart. */
void ordered_open(struct ordered *ordered, const struct profile *profile, enum ordered_grain grain,
                  const bool *events);
void ordered_close(struct ordered *ordered);

/* Orders objects by what can be shown of them. */
int ordered_compare_objects(struct object *a, struct object *b);
