/* What happened in one window: its events, as many as are worth reading, and what they add up to. */
#pragma once

#include "latency/latency_stats.h"
#include "latency/tracepoint_schema.h"
#include "pipeline/pipeline.h"

#define WINDOW_TRACE_FRAMES 5

enum line_kind {
    LINE_SAMPLE,
    LINE_SYNTHETIC,
    LINE_SWITCH_IN,
    LINE_BLOCKED,
    LINE_PREEMPTED,
    LINE_LOST,
};

/* Its pointers last as long as the events, their schemas and the model. */
struct trace_line {
    enum line_kind kind;
    struct hit hit; /* has no schema unless it is a sample */
    const char *comm;
    uint64_t period;
    uint64_t count, until;                     /* of lost records, or of like samples in a row */
    struct frame *frames[WINDOW_TRACE_FRAMES]; /* the innermost first; NULL after the last */
    uint8_t raw[];
};

/* A function with its samples, or a task with its nanoseconds on the CPU. */
struct trace_share {
    const char *name;
    struct sched_task task;
    uint64_t amount;
};

struct trace_shares {
    VECTOR(struct trace_share) all;
    struct map indexes; /* plus one, by a task's id or the hash of a function's name */
};

struct window_trace {
    struct window *window;
    enum interval_kind kind;
    size_t rank; /* among the worst, from 1 */

    VECTOR(struct trace_line *) lines;
    const struct trace_line *opening, *closing; /* the interval's own two events, or NULL */
    uint64_t event_count;
    uint64_t left_out; /* events that would stand before lines.items[gap_at] */
    size_t gap_at;

    /* Of the interval alone. The shares are sorted, the largest first, by window_trace_finish(). */
    const struct event *profiled;
    uint64_t samples, blocked, preempted;
    struct trace_shares functions, holders;

    uint64_t off_since, held_until, earlier_held_until;
    bool was_preempted;
};

/* Whether an event between the window's start and end belongs in it. `hit` need have no schema. */
bool window_trace_wants(const struct window_trace *trace, const struct hit *hit);

/* Events come in time order. */
void window_trace_add_sample(struct window_trace *trace, struct worker *worker,
                             const struct resolved_sample *resolved, const struct hit *hit);
void window_trace_add_record(struct window_trace *trace, const struct record *record, struct instant at,
                             const char *comm);
void window_trace_finish(struct window_trace *trace);
void window_trace_free(struct window_trace *trace);
