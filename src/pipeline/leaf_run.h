/*
 * A shortcut for a consumer that wants only the leaf and the period of a sample.
 *
 * A ring holds long runs of samples of one thread. After the first of a run has taken the usual path, the
 * others need just a few loads at fixed offsets. The loop is then short enough for the CPU to overlap the
 * cache misses of several lookups.
 */
#pragma once

#include "pipeline/pipeline.h"

/* Whether the run that follows a sample of this event may be taken so. */
static inline bool leaf_run_suits(const struct batch *batch, const struct event *event)
{
    const uint64_t needed = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    const uint64_t allowed = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
                             PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
                             PERF_SAMPLE_CALLCHAIN;
    return (event->attr.sample_type & ~allowed) == needed && !batch->by_position;
}

/* Takes the leading records that continue the run of `first`, which the worker has just given its consumer.
 */
void leaf_run_take(struct worker *worker, const struct record *first, struct bytes *records);
