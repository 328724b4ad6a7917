/*
 * The consumer that writes a timeline in Chrome's trace format, for Perfetto: a track for each thread, with
 * its spans, its waits and its time off the CPU as slices, and its marks and samples as instants.
 *
 * Workers format instants in parallel. What needs a thread's past is done by each in its turn.
 */
#pragma once

#include "base/json.h"
#include "base/output.h"
#include "input/input.h"

struct chrome_style {
    const char *event; /* the only one whose samples are shown, or NULL */
    bool with_inlines;
    bool several; /* recordings share the timeline, so times count from 1970 and names give the host */
};

struct chrome_trace {
    struct consumer consumer;
    struct chrome_style style;
    const struct output *output;
    struct json json;
    struct table hosts;
    unsigned jobs;
    atomic_bool event_shown; /* a sample or a wait of the style's event was written */

    /* Of the recording in hand. */
    const char *host;
    const struct event *clock; /* what waits count as, or NULL if it has none */
    int64_t id_shift;
    uint64_t time_shift;
    struct table threads;
    struct chrome_worker *workers;
};

void chrome_trace_open(struct chrome_trace *trace, struct chrome_style style, const struct output *output,
                       unsigned jobs);

/* Each recording gets an ordered pass between these two. */
bool chrome_trace_begin(struct chrome_trace *trace, const struct recording *recording, struct error *err);
void chrome_trace_end(struct chrome_trace *trace);

/* Ends the document, unless `complete` is false, and frees everything. Returns whether it is all written. */
bool chrome_trace_close(struct chrome_trace *trace, bool complete, struct error *err);
