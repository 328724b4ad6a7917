/*
 * The consumer that picks the windows' events out of everything that was recorded around them. It needs an
 * ordered pass with one job.
 */
#pragma once

#include "latency/window_trace.h"

struct excerpt {
    struct consumer consumer;
    struct consumer *copy;              /* gets the side-band, and each picked record once; may be NULL */
    VECTOR(struct window_trace) traces; /* by their windows' starts */
    struct tracepoint_schemas schemas;

    VECTOR(struct window_trace *) current;
    struct map open_by_start; /* the windows of intervals that are still open */
    size_t next;
    uint64_t last_end;
};

/* For the windows of one run, which must outlive it. `formats` is as for struct tracepoint_schemas. */
void excerpt_open(struct excerpt *excerpt, const struct latency_stats *stats, size_t run,
                  const struct buffer *formats, struct consumer *copy);
void excerpt_close(struct excerpt *excerpt);
