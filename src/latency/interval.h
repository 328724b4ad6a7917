/* What `ringside latency` measures. */
#pragma once

#include "base/cursor.h"

enum interval_kind {
    INTERVAL_SPAN,
    INTERVAL_FUNCTION,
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
    static const char *const names[INTERVAL_KINDS] = {"span",       "function",       "wakeup", "irqsoff",
                                                      "preemptoff", "preemptirqsoff", "irq"};
    return names[kind];
}

/* Whether the program itself starts and ends the interval, on whatever CPU. */
static inline bool interval_is_of_thread(enum interval_kind kind)
{
    return kind == INTERVAL_SPAN || kind == INTERVAL_FUNCTION;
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

/* A task as the scheduler's tracepoints tell of it. Their ids are those of the first pid namespace. */
struct scheduled {
    int32_t id, priority;
    char comm[INTERVAL_COMM_SIZE];
};

#define INTERVAL_NO_PRIORITY INT32_MAX
#define INTERVAL_LEAST_ORDINARY_PRIORITY 100

struct interval {
    struct instant start, end; /* the task is that of its end */
    struct bytes name;         /* of the span, the function, the woken task or the handler */
    bool ends_at_jump;         /* a call that went on in code without probes, and so took longer */

    /* Of a wake-up. */
    int32_t task_id, priority;
    struct {
        uint64_t until; /* when it last moved to another CPU, or 0 */
        int32_t cpu;
        struct scheduled holder; /* at that time */
    } earlier;
};

static inline uint64_t interval_length(const struct interval *interval)
{
    return interval->end.time - interval->start.time;
}
