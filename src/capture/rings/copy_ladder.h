/*
 * Chooses among a few sizes of stack copy for a ring that is too small for the largest at the sampling rate.
 *
 * A sample takes the whole size in the ring, however little of it the kernel fills. So a small copy lets the
 * ring outlast a longer stall, and a large one keeps deep stacks whole. This only decides, and counts time in
 * samples; capture/copy_sizes.h applies it. One thread changes a ladder, and any may read its sizes.
 */
#pragma once

#include "unwind/copy_needs.h"

#define COPY_LADDER_RUNGS 3

/* All zeros is no ladder. */
struct copy_ladder {
    uint32_t sizes[COPY_LADDER_RUNGS]; /* from the smallest */
    unsigned count;
    unsigned usual; /* the rung to start on, which is the size to have if there were only one */
    unsigned rung;  /* the one to use now */

    uint64_t patience, max_patience; /* the samples that must fit a smaller size, or follow a loss */
    uint64_t rest;                   /* samples until it may climb past the usual rung again */
    uint64_t excess;                 /* of the cut stacks over their tolerated share */
    uint64_t seen, helped;           /* on this rung lately; and those that the one below would have cut */
    bool has_just_stepped;
};

/* `usual_size` is what sampling_fit_stack_copy() gave. There is no ladder if that is the largest copy. */
struct copy_ladder copy_ladder_make(uint32_t usual_size, size_t ring_size, uint64_t rate);

/* Takes what a drain of the ring found, and may move by one rung. */
void copy_ladder_update(struct copy_ladder *ladder, const struct copy_needs *needs, uint64_t lost);

/* Whether a copy of that many bytes fills one of its sizes. */
bool copy_ladder_has(const struct copy_ladder *ladder, size_t size);
