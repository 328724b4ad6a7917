/*
 * Stopping another program's thread for a moment, in a way that it cannot see.
 *
 * PTRACE_INTERRUPT would break into system calls. Instead a perf event, which fires only in user code,
 * sends the thread a SIGSTOP that we intercept. That signal cannot be blocked, caught or waited for, and
 * nothing in the thread's registers or memory is changed.
 *
 * A tracer cannot detach from a thread that is asleep without waking it, except by exiting. So each tracee
 * needs a thread of its own, which exits after tracee_close().
 */
#pragma once

#include "arch/evaluator.h"
#include "event/kernel.h"

#include <stdatomic.h>
#include <time.h>

struct tracee {
    const struct kernel *kernel;
    const struct evaluator_ops *fixups;
    int pid, tid;
    const atomic_bool *stopping; /* ends any wait */

    /* The rest starts as zeros. */
    uint64_t cost; /* for how many nanoseconds the thread has been kept from running */
    uint64_t stopped_at, wait_left;
    bool stopped, has_timer;
    timer_t timer;
    int event, guards[4];
};

/*
 * Returns 0, ESRCH if the thread has gone or another burst has it, or why it cannot be traced. Close it
 * either way.
 */
int tracee_open(struct tracee *tracee);
void tracee_close(struct tracee *tracee);

/*
 * These let the thread run, until it has used some more CPU time or until it arrives. They return false if
 * it has exited, takes a signal, or keeps us waiting, and then it is no longer stopped.
 */
bool tracee_run_for(struct tracee *tracee, uint64_t nanoseconds);
bool tracee_run_to(struct tracee *tracee, struct breakpoint breakpoint);
