/*
 * A shortcut for a consumer that wants only the period of a sample and the numbers of its frames.
 *
 * A ring holds long runs of samples of one thread. After the first of a run has taken the usual path, the
 * others need just a few loads at fixed offsets, and are looked up in groups so that their cache misses
 * overlap. Anything out of the ordinary ends the run, and so takes the usual path.
 */
#pragma once

#include "pipeline/pipeline.h"

/* Whether the samples that follow one of this event may be taken so. */
static inline bool sample_run_suits(const struct pipeline *pipeline, const struct batch *batch,
                                    const struct event *event)
{
    const uint64_t needed = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    const uint64_t allowed = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
                             PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
                             PERF_SAMPLE_CALLCHAIN;
    if (!pipeline->consumer->run || !pipeline->granularity || pipeline->filter || batch->by_position)
        return false;
    return (event->attr.sample_type & ~allowed) == needed &&
           (!pipeline->consumer->wants_stacks || stack_is_callchain(event, pipeline->arch));
}

/* Takes the leading records that continue the run of `first`, which the worker has just given its consumer.
 */
void sample_run_take(struct worker *worker, const struct record *first, struct bytes *records);
