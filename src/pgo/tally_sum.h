/*
 * The sum of all workers' tallies for one binary, in bounded memory.
 *
 * The number of calling contexts can grow with the input. When there are too many, all stacks are cut to
 * their innermost calls, and those that are then equal merge. The depth is the greatest of a few at which the
 * whole input fits, so it does not depend on the order in which tallies are added.
 */
#pragma once

#include "pgo/tally.h"

#define TALLY_WHOLE_STACKS UINT32_MAX

struct tally_sum {
    struct tally tally;
    uint32_t depth;  /* the most calls in a stack */
    size_t max_size; /* see tally_size() */
};

#define TALLY_SUM_EMPTY(limit) ((struct tally_sum){.depth = TALLY_WHOLE_STACKS, .max_size = (limit)})

/* Moves the counters of a tally into the sum. */
void tally_sum_take(struct tally_sum *sum, struct tally *tally);
