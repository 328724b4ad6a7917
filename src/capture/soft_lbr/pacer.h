/*
 * Deciding when to take a burst, and of which thread.
 *
 * A clock event with tiny samples says which threads are using a CPU. Its samples are not kept: now and then
 * the latest one sets off a burst, whose samples stand in their place. Each worker has a pacer.
 */
#pragma once

#include "capture/soft_lbr/burst.h"
#include "pipeline/pipeline.h"

struct pacer_tally {
    uint64_t bursts, branches;
    uint64_t cpu_time, cost; /* that the program ran for, and that it was held for */
    uint64_t refusals;
    int refusal; /* the errno value of the latest */
};

struct pacer {
    struct burst burst;
    struct pacer_tally tally;
    unsigned percent;
    uint64_t credit;    /* CPU time that no burst has been paid from */
    uint64_t uncovered; /* CPU time since the last burst */
    bool has_candidate;
};

/* What to ask the kernel for, in place of an event whose samples are made by bursts. */
struct perf_event_attr pacer_clock_attr(struct perf_event_attr attr);

/* Bursts will take about `percent` of a busy thread's time. On failure, close it all the same. */
bool pacer_open(struct pacer *pacer, const struct kernel *kernel, const struct event *event, unsigned percent,
                const atomic_bool *stopping, struct error *err);
void pacer_close(struct pacer *pacer);

/* Takes records of the clock event. */
void pacer_note(struct pacer *pacer, struct bytes records);

/* Takes a burst if one is due, and returns its samples, which last until the next call. */
struct bytes pacer_take_burst(struct pacer *pacer);

void pacer_add_tally(struct pacer_tally *sum, const struct pacer *pacer);
