/* A profile's distinct stacks in order from their roots, so that each shares all it can with the one before.
 */
#pragma once

#include "profile/profile.h"

struct page_stack {
    const uint32_t *locations; /* the innermost first */
    uint32_t depth;
    uint32_t above; /* how many lie above the one that has the self time */
};

struct page_stacks {
    VECTOR(struct page_stack) all;
    uint32_t *of_sample;

    /* Locations with the same function and line have one place. Places are in order of function. */
    uint32_t *place_of; /* by location */
    u32_vector places;  /* a location of each */
    struct arena arena;
};

/* The profile is flat, perhaps with lines. */
void page_stacks_open(struct page_stacks *stacks, const struct profile *profile);
void page_stacks_close(struct page_stacks *stacks);

static inline uint32_t page_stacks_place(const struct page_stacks *stacks, const struct page_stack *stack,
                                         uint32_t from_root)
{
    return stacks->place_of[stack->locations[stack->depth - 1 - from_root]];
}

/* A location's function and line. It has no file unless it has a line. */
struct call page_stacks_call(const struct profile *profile, uint32_t location);
