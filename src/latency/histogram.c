#include "latency/histogram.h"

#include <math.h>

static size_t bucket_of(uint64_t value)
{
    unsigned power = histogram_power_of(value), shift = power > HISTOGRAM_BITS ? power - HISTOGRAM_BITS : 0;
    return ((size_t)shift << HISTOGRAM_BITS) + (size_t)(value >> shift);
}

static unsigned shift_of(size_t bucket)
{
    unsigned row = (unsigned)(bucket >> HISTOGRAM_BITS);
    return row ? row - 1 : 0;
}

static uint64_t least_of(size_t bucket)
{
    return (uint64_t)(bucket - ((size_t)shift_of(bucket) << HISTOGRAM_BITS)) << shift_of(bucket);
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
    histogram->least = histogram->count++ ? MIN(histogram->least, value) : value;
    histogram->most = MAX(histogram->most, value);
    histogram->sum = saturating_add(histogram->sum, value);
    histogram->buckets[bucket_of(value)]++;
}

void histogram_remove(struct histogram *histogram, uint64_t value, uint64_t other)
{
    size_t bucket = bucket_of(value);
    histogram->buckets[bucket]--;
    histogram->count--;
    histogram->sum -= value;
    if (value < histogram->most)
        return;
    while (bucket && !histogram->buckets[bucket])
        bucket--;
    histogram->most = MAX(least_of(bucket), other);
    histogram->least = MIN(histogram->least, histogram->most);
}

uint64_t histogram_percentile(const struct histogram *histogram, double share)
{
    /* 0.99 times 100 is a hair over 99. */
    uint64_t rank = (uint64_t)ceil(share * (double)histogram->count - 1e-6), seen = 0;
    if (rank >= histogram->count)
        return histogram->most;
    size_t bucket = bucket_of(histogram->least);
    while ((seen += histogram->buckets[bucket]) < rank)
        bucket++;
    uint64_t middle = least_of(bucket) + (UINT64_C(1) << shift_of(bucket)) / 2;
    return MIN(MAX(middle, histogram->least), histogram->most);
}

uint64_t histogram_count_of_power(const struct histogram *histogram, unsigned power)
{
    uint64_t first = UINT64_C(1) << power, count = 0;
    for (size_t bucket = power ? bucket_of(first) : 0; bucket <= bucket_of(first + (first - 1)); bucket++)
        count += histogram->buckets[bucket];
    return count;
}
