/*
 * The producer for branch records made in software: it decides when to take a burst, and of which thread.
 *
 * The first event is opened as a clock with tiny samples, which say which threads are using a CPU. They are
 * not kept: now and then the latest one sets off a burst, whose samples stand in their place. Each worker
 * keeps its own pace, so that bursts take about the sampling's `burst_share` of a busy thread's time.
 */
#pragma once

#include "capture/producer.h"

struct pacer_tally {
    uint64_t bursts, branches;
    uint64_t cpu_time, cost; /* that the program ran for, and that it was held for */
    uint64_t refusals;
    int refusal; /* the errno value of the latest */
};

struct producer *pacers_new(void);

/* Call this once the workers have returned. */
struct pacer_tally pacers_tally(struct producer *producer);
