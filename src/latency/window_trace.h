/* What happened in one window: its events, as many as are worth reading, and what they add up to. */
#pragma once

#include "latency/latency_stats.h"
#include "latency/tracepoint_schema.h"
#include "pipeline/pipeline.h"

#define WINDOW_TRACE_FRAMES 5

enum window_trace_line_kind {
    LINE_SAMPLE,
    LINE_SYNTHETIC,
    LINE_SWITCH_IN,
    LINE_BLOCKED,
    LINE_PREEMPTED,
    LINE_LOST,
};

/* Its pointers last as long as the events, their meanings and the model. */
struct window_trace_line {
    enum window_trace_line_kind kind;
    struct happening happening; /* has no meaning unless it is a sample */
    const struct event *event;
    const char *comm;
    uint64_t period;
    uint64_t count, until;                     /* of lost records, or of like samples in a row */
    struct frame *frames[WINDOW_TRACE_FRAMES]; /* the innermost first; NULL after the last */
    uint8_t raw[];
};

/* A function with its samples, or a task with its nanoseconds on the CPU. */
struct window_trace_share {
    const char *name;
    struct scheduled task;
    uint64_t amount;
};

typedef VECTOR(struct window_trace_share) share_vector;

struct window_trace {
    struct window *window;
    enum interval_kind kind;

    VECTOR(struct window_trace_line *) lines;
    const struct window_trace_line *opening, *closing; /* the interval's own two events, or NULL */
    uint64_t event_count;
    uint64_t left_out; /* events that would stand before lines.items[gap_at] */
    size_t gap_at;

    /* Of the interval alone. The shares are sorted, the largest first, by window_trace_finish(). */
    const struct event *profiled;
    uint64_t samples, blocked, preempted;
    share_vector functions, holders;

    struct map function_indexes;
    uint64_t off_since, held_until, earlier_held_until;
    bool was_preempted;
};

/* Whether an event between the window's start and end belongs in it. `happening` need have no meaning. */
bool window_trace_wants(const struct window_trace *trace, const struct happening *happening);

/* Events come in time order. */
void window_trace_add_sample(struct window_trace *trace, struct worker *worker,
                             const struct resolved_sample *resolved, const struct happening *happening);
void window_trace_add_record(struct window_trace *trace, const struct record *record, struct instant at,
                             const char *comm);
void window_trace_finish(struct window_trace *trace);
void window_trace_free(struct window_trace *trace);
