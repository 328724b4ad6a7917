/* The intervals that `ringside latency` measures. The kernel's kinds are named as ftrace's tracers are. */
#pragma once

#include "base/cursor.h"

enum interval_kind {
    INTERVAL_SPAN,
    INTERVAL_FUNCTION,
    INTERVAL_BETWEEN,
    INTERVAL_SYSCALL,
    INTERVAL_WAKEUP,
    INTERVAL_IRQSOFF,
    INTERVAL_PREEMPTOFF,
    INTERVAL_PREEMPTIRQSOFF,
    INTERVAL_IRQ,
    INTERVAL_KINDS
};

/* As the command line spells it. */
static inline const char *interval_kind_name(enum interval_kind kind)
{
    static const char *const names[INTERVAL_KINDS] = {
        "span", "function", "between", "syscall", "wakeup", "irqsoff", "preemptoff", "preemptirqsoff", "irq"};
    return names[kind];
}

/* Whether the program itself starts and ends the interval, on whatever CPU. */
static inline bool interval_is_of_thread(enum interval_kind kind)
{
    return kind < INTERVAL_WAKEUP;
}

static inline bool interval_is_of_cpu(enum interval_kind kind)
{
    return kind >= INTERVAL_IRQSOFF;
}

/* When, where, and who was running. */
struct instant {
    uint64_t time;
    int32_t cpu, pid, tid;
};

#define INTERVAL_COMM_SIZE 16

/* A task as the scheduler's tracepoints give it. Their ids are those of the first pid namespace. */
struct sched_task {
    int32_t id, priority;
    char comm[INTERVAL_COMM_SIZE];
};

#define INTERVAL_NO_PRIORITY INT32_MAX
#define INTERVAL_MIN_ORDINARY_PRIORITY 100

/* Why an interval was followed no further. These numbers are stored in recordings. */
enum interval_ending {
    ENDING_SEEN, /* it is over; after any other it was still open, so its length is a lower bound */
    ENDING_WATCH,
    ENDING_EXIT,
    ENDING_EXEC,
    INTERVAL_ENDINGS
};

/* The raw data of a tracepoint's hit, which is empty if there is none. */
struct hit_data {
    uint64_t tracepoint; /* its id */
    struct bytes raw;
};

struct interval {
    struct instant start, end; /* the task is that of its end */
    struct bytes name; /* of the span, the function, the handler or the woken task; the last has a NUL */
    bool ends_at_jump; /* a call that went on in code without probes, and so took longer */
    bool unconfirmed;  /* an open call that no stack shows the thread to be in */
    enum interval_ending ending;
    struct hit_data arguments, result; /* of the events that began and ended it */

    /* Of a wake-up. */
    int32_t task_id, priority;
    struct sched_task holder; /* of the CPU that it still waits for */
    struct {
        uint64_t until; /* when it last moved to another CPU, or 0 */
        int32_t cpu;
        struct sched_task holder; /* at that time */
    } earlier;
};

static inline bool interval_is_open(const struct interval *interval)
{
    return interval->ending != ENDING_SEEN;
}

static inline uint64_t interval_length(const struct interval *interval)
{
    return interval->end.time - interval->start.time;
}
