/*
 * A thread samples itself with the kernel's perf events, and takes the records decoded.
 *
 * Only opening and closing allocate. Every other function takes no lock, leaves errno alone, and may be
 * called from a signal handler. Functions that return int give a negated errno value on failure.
 *
 * No function is a cancellation point.
 *
 * One thread at a time may take a sampler's records; it need not be the sampled one. If a handler takes them,
 * block its signal before you take any elsewhere, and before you close. After fork(), a child may only close.
 *
 * Set the `size` of the options to their sizeof, and zero what you do not use. A record may gain members at
 * its end.
 */
#ifndef RINGSIDE_SAMPLER_H
#define RINGSIDE_SAMPLER_H

#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define RINGSIDE_SAMPLER_MAX_EVENTS 32

struct ringside_sampler_options {
    size_t size;

    /*
     * One group, led by the first. Those without a period only count. With none, the event is the thread's
     * CPU time, with its address and callchain. The attrs are copied, and these are changed:
     *   - every record gets its thread, CPU and time, on CLOCK_MONOTONIC unless the leader has a clockid;
     *   - PERF_SAMPLE_READ reads the whole group;
     *   - a frequency above kernel.perf_event_max_sample_rate is lowered to that, as `period` then shows;
     *   - kernel mode is left out if this user may not sample it.
     */
    const struct perf_event_attr *const *events;
    size_t event_count;
    uint64_t frequency; /* of the default event; 0 is 999 Hz. It is lowered in the same way. */

    /* Rounded up to a power of two. 0 is 64 KiB or room for eight stack copies, or less if `ulimit -l` asks.
     */
    size_t ring_size;
    int32_t signal;    /* sent to the sampled thread at each sample, or 0. Install its handler first. */
    uint32_t switches; /* not 0 to get switch records */
};

enum ringside_record_kind {
    RINGSIDE_RECORD_OTHER, /* anything else that an attr asked for; see `bytes` */
    RINGSIDE_RECORD_SAMPLE,
    RINGSIDE_RECORD_SWITCH_OUT,
    RINGSIDE_RECORD_SWITCH_IN,
    RINGSIDE_RECORD_LOST,
    RINGSIDE_RECORD_THROTTLE,
    RINGSIDE_RECORD_UNTHROTTLE,
    RINGSIDE_RECORD_USER_CHAIN /* with defer_callchain: the user part of the samples that have its `cookie` */
};

struct ringside_counter {
    uint64_t value;
    uint64_t scaled;           /* what it would be, had it never been multiplexed out; 0 if it never ran */
    uint64_t enabled, running; /* nanoseconds */
};

struct ringside_words {
    const uint64_t *words;
    size_t count;
};

struct ringside_bytes {
    const void *data;
    size_t size;
};

/* What does not apply, or was not asked for, is zero. */
struct ringside_record {
    uint32_t kind;
    uint32_t event; /* its index in the options */
    int32_t pid, tid, cpu;
    uint32_t misc; /* PERF_RECORD_MISC_* */
    uint64_t time;
    struct ringside_bytes bytes; /* the kernel's record, in one piece */

    uint64_t ip, period, address, physical_address, data_source, weight, instruction_latency;
    uint64_t transaction, cgroup, data_page_size, code_page_size, cookie;
    struct ringside_words kernel_chain, user_chain; /* the innermost first, without context marks */
    const struct ringside_counter *counters;        /* by event */
    size_t counter_count;
    const struct perf_branch_entry *branches; /* the latest first */
    size_t branch_count;
    struct ringside_words user_registers, interrupt_registers; /* one for each bit of the attr's mask */
    uint64_t user_registers_abi, interrupt_registers_abi;
    struct ringside_bytes raw, user_stack, aux;

    uint64_t lost;      /* how many records a LOST stands for */
    uint64_t preempted; /* of either switch: 1 if the thread could have run on, 0 if it blocked */
    uint64_t away;      /* of a SWITCH_IN: nanoseconds off the CPU, or 0 if its SWITCH_OUT was not seen */
};

/* Sums over the records taken so far. */
struct ringside_sampler_totals {
    uint64_t samples, lost, throttles;
    uint64_t blocked, preempted; /* nanoseconds. Blocked time ends when the thread runs again. */
};

struct ringside_sampler;

/* Opens the events on the calling thread, stopped. `options` may be NULL. */
int ringside_sampler_open(struct ringside_sampler **sampler, const struct ringside_sampler_options *options);
void ringside_sampler_close(struct ringside_sampler *sampler);

int ringside_sampler_start(struct ringside_sampler *sampler);
int ringside_sampler_stop(struct ringside_sampler *sampler);

/* The next record, or NULL. It and all that it points to are valid until the next call. */
const struct ringside_record *ringside_sampler_next(struct ringside_sampler *sampler);

/* Valid until the sampler is closed. It may gain members at its end. */
const struct ringside_sampler_totals *ringside_sampler_get_totals(const struct ringside_sampler *sampler);

/* Reads the first `count` events at one instant, and returns how many there were. */
int ringside_sampler_read(struct ringside_sampler *sampler, struct ringside_counter *counters, size_t count);

/* For poll(): readable when the ring is half full, or as the leader's wakeup_events says. Do not close it. */
int ringside_sampler_fd(const struct ringside_sampler *sampler);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
