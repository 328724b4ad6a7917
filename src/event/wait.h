/*
 * The synthetic samples of `record --wall`, each for off-CPU or kernel time that the clock's samples
 * miss. The period is its nanoseconds, and the timestamp its end. docs/format.md gives the payload.
 */
#pragma once

#include "event/synthetic.h"

/* What its event records, besides what every synthetic sample has. */
#define WAIT_FIELDS (PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW)

enum wait_state {
    WAIT_RUNNING, /* any ordinary sample; or a wait for time in the kernel, which this user may not sample */
    WAIT_BLOCKED, /* from going to sleep until running again */
    WAIT_PREEMPTED, /* able to run, but without a CPU */
    WAIT_STATES
};

enum wait_origin {
    WAIT_STACK_EXACT,     /* the kernel sampled it at the switch */
    WAIT_STACK_REMOTE,    /* it was read from outside, during this wait */
    WAIT_STACK_ESTIMATED, /* it is that of a like wait or a recent sample; or there is none */
    WAIT_ORIGINS
};

struct wait {
    enum wait_state state;
    enum wait_origin origin;
    int32_t waker_tid;  /* 0 for an interrupt */
    struct bytes waker; /* its name, or empty if no wake-up was seen */
    uint64_t delay;     /* nanoseconds from the wake-up until the thread ran */
};

/* Such as "blocked". */
const char *wait_state_name(enum wait_state state);

/* The state of that name, or else WAIT_STATES. */
enum wait_state wait_state_named(const char *name);

/* `callchain` is its words, without their count. `ip` is in user code, or 0. */
void wait_encode(struct buffer *out, const struct wait *wait, const struct sample_identity *identity,
                 uint64_t duration, uint64_t ip, struct bytes callchain);

/* The result points into the payload. Returns false if that is no wait, or is damaged. */
bool wait_decode(const struct synthetic *synthetic, struct wait *out);
