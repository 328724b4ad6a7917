/* Durations counted in a fixed amount of memory, each to within 0.4%. One thread at a time. */
#pragma once

#include "base/macros.h"

/* Each power of two is cut into this many bits' worth of buckets. */
#define HISTOGRAM_BITS 7
#define HISTOGRAM_BUCKETS ((64 - HISTOGRAM_BITS + 1) << HISTOGRAM_BITS)

/* All zeros is an empty histogram. The sum, the least and the most are exact. */
struct histogram {
    uint64_t count, sum, least, most;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t value);

/* Takes back a value. If it was the most, that is now only as exact as a bucket, and no less than `other`. */
void histogram_remove(struct histogram *histogram, uint64_t value, uint64_t other);

/* The least value that `share` of them do not exceed. It must not be empty. */
uint64_t histogram_percentile(const struct histogram *histogram, double share);

/* How many lie in [2^power, 2^(power + 1)). Zero counts as one. */
uint64_t histogram_count_of_power(const struct histogram *histogram, unsigned power);

static inline unsigned histogram_power_of(uint64_t value)
{
    return 63 - (unsigned)__builtin_clzll(value | 1);
}
