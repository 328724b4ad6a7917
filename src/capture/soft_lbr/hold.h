/*
 * Stopping another program's thread for a moment, in a way that it cannot see.
 *
 * PTRACE_INTERRUPT would break into system calls. Instead a perf event, which fires only in user code,
 * sends the thread a SIGSTOP that we intercept. That signal cannot be blocked, caught or waited for, and
 * nothing in the thread's registers or memory is changed.
 *
 * A tracer cannot detach from a thread that is asleep without waking it, except by exiting. So each hold
 * needs a thread of its own, which exits after hold_close().
 */
#pragma once

#include "capture/soft_lbr/arch.h"
#include "event/kernel.h"

#include <stdatomic.h>
#include <time.h>

struct hold {
    const struct kernel *kernel;
    int pid, tid;
    const atomic_bool *stopping; /* ends any wait */

    /* The rest is for hold_open() to set. */
    uint64_t cost; /* for how many nanoseconds the thread has been kept from running */
    uint64_t stopped_at, patience;
    bool stopped, has_timer;
    timer_t timer;
    int event, guards[4];
};

/*
 * Returns 0, ESRCH if the thread has gone or another hold has it, or why it cannot be traced. Close it either
 * way.
 */
int hold_open(struct hold *hold);
void hold_close(struct hold *hold);

/*
 * These let the thread run, until it has used some more CPU time or until it arrives. They return false if
 * it has exited, takes a signal, or keeps us waiting, and then it is no longer held.
 */
bool hold_after(struct hold *hold, uint64_t nanoseconds);
bool hold_at(struct hold *hold, struct arch_meeting meeting);
