/* Where stacks were cut short, and why. A tally is for one thread at a time, and all zeros is an empty one.
 */
#pragma once

#include "unwind/stack.h"

struct cut_tally {
    uint64_t stacks;
    struct map counts; /* by the outermost frame and the cause */
};

void cut_tally_add_cut(struct cut_tally *tally, const struct stack *stack, uint64_t samples);

/* In an input that holds totals, one stack stands for many samples. */
static inline void cut_tally_add(struct cut_tally *tally, const struct stack *stack, uint64_t samples)
{
    tally->stacks += stack->count ? samples : 0;
    if (unlikely(stack->extent == STACK_TRUNCATED) && stack->count)
        cut_tally_add_cut(tally, stack, samples);
}

void cut_tally_merge(struct cut_tally *sum, const struct cut_tally *part);
void cut_tally_free(struct cut_tally *tally);

/*
 * A sentence with the commonest functions and causes, to be freed; or NULL if few stacks were cut. Without
 * the frames that the stacks had, it names only causes.
 */
char *cut_tally_describe(const struct cut_tally *tally, const struct frames *frames);
