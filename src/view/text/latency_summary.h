/* The text for all the intervals together: percentiles, a histogram, and a row for each name. */
#pragma once

#include "base/buffer.h"
#include "latency/latency_stats.h"

void latency_summary_add(struct buffer *out, const struct latency_stats *stats);

/* Such as "when its thread exited", for an open interval. */
const char *latency_ending_text(enum interval_ending ending);

/* "812 ns", "3.012 ms" */
struct latency_text {
    char text[24];
};

struct latency_text latency_text(uint64_t nanoseconds);
