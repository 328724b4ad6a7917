/* The text for one window, laid out as ftrace's latency tracers do. One thread at a time. */
#pragma once

#include "latency/window_trace.h"

/* Names the kernel addresses in tracepoints' fields. */
struct latency_names {
    struct locator locator;
    struct tracepoints *tracepoints;
    bool knows_text_start;
};

/*
 * `model` is the one that the traces were made with, and `machine` is the recording's, as uname gives it.
 * The struct must not move until it is closed.
 */
void latency_names_open(struct latency_names *names, struct model *model, struct bytes formats,
                        const char *machine);
void latency_names_close(struct latency_names *names);

/*
 * Sets the text of the trace's window, which is one of `count`. `input` names its file, or is NULL. In brief,
 * the worst has only its main events, the next few have a line each, and the rest have none.
 */
void latency_trace_format(struct latency_names *names, const struct window_trace *trace, size_t count,
                          const char *input, bool is_brief);

/* Adds an event's name, its fields and the top of its stack. */
void latency_event_add(struct latency_names *names, struct buffer *out, const struct trace_line *line);

/* Adds where in the code it happened, or nothing if it does not say. */
void latency_event_add_place(struct latency_names *names, struct buffer *out, const struct trace_line *line);

/* If a hit has fields of its own, adds the label and those. */
void latency_event_add_fields(struct latency_names *names, struct buffer *out, const char *label,
                              struct hit_data data);

/* The same for the exit of a system call: the number that it returned, and the error that this stands for. */
void latency_event_add_call_result(struct latency_names *names, struct buffer *out, const char *label,
                                   struct hit_data data);
