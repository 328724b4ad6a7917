/*
 * A branch record made in software: stop a thread, work out the next several thousand branches that it will
 * take, and let it go on to take them. One thread at a time uses a struct burst.
 */
#pragma once

#include "base/buffer.h"
#include "capture/soft_lbr/tracee.h"
#include "event/sample.h"

/* With a full branch record, a sample has room for this much stack. */
#define BURST_STACK_COPY (56 * KIB)

struct burst {
    /*
     * What to follow. Samples have the identifier, ip, tid, time, cpu, period and branch stack of `attr`, and
     * if it copies stacks, an empty callchain and the user's registers and stack.
     */
    const struct kernel *kernel;
    const struct perf_event_attr *attr;
    const atomic_bool *stopping;
    struct evaluator *evaluator;
    struct sample_identity identity;
    uint64_t period; /* to share among the samples */

    /* What came of it. */
    struct buffer samples;
    uint64_t branches;
    uint64_t cost; /* to the thread, in nanoseconds */
    int refusal;   /* an errno value, if the thread could not be traced */
};

void burst_take(struct burst *burst);

/* Waits until no burst has a thread stopped, and lets none start until the caller resumes them. */
void burst_pause_all(void);
void burst_resume_all(void);
