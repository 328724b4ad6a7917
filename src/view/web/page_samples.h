/* The samples that a page holds: each one at its time, or else a sum for each stack of each thread. */
#pragma once

#include "view/web/page_stacks.h"
#include "view/web/page_threads.h"

struct page_sample {
    uint64_t time;
    struct counts counts;
    uint32_t stack;
    uint32_t lane;
};

/* In order of lane and stack, so that summing them for a range of time never jumps about in memory. */
typedef VECTOR(struct page_sample) page_sample_vector;

/* Samples of one thread in one run that are all in one state. Lanes are numbered in order of group. */
struct page_lane {
    uint32_t group; /* twice the run, plus the side */
    uint32_t thread;
    bool are_waits; /* and have times */
};

struct page_lane page_lane_of(const struct page_threads *threads, uint32_t lane);

/* `moments` is NULL if there are no times. The caller frees the result. */
page_sample_vector page_samples_list(const struct profile *profile, const struct moments *moments,
                                     const struct page_stacks *stacks, const struct page_threads *threads);

/*
 * Replaces each run of about `factor` neighbours in time in a lane by one of them, which gets the weight of
 * all. So each lane's total stays exact, and any other sum is right on average. A sample that weighs as much
 * as such a run stays as it is.
 */
page_sample_vector page_samples_thin(const page_sample_vector *samples, double factor);
