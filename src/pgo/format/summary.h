/* How a profile's counts are distributed. Compilers take their thresholds for hot and cold from this. */
#pragma once

#include "pgo/trie.h"

#define SUMMARY_CUTOFFS 16

/* Shares of all counts, in millionths. */
enum {
    SUMMARY_HOTTEST = 100000,
    SUMMARY_HOT = 990000,
    SUMMARY_COLD = 999999,
};

/* The largest `lines` counts, down to `least`, make up `share` of the total. */
struct cutoff {
    uint32_t share;
    uint64_t least, lines;
};

struct summary {
    uint64_t total, largest, largest_head, lines, functions;
    struct cutoff cutoffs[SUMMARY_CUTOFFS];
};

/* A function's contexts are summed first. */
struct summary summary_of(const struct trie *trie);

uint64_t summary_threshold(const struct summary *summary, uint32_t share);
