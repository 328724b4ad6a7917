/* The spans that each thread is in, followed through its synthetic samples. One thread at a time. */
#pragma once

#include "event/event.h"
#include "event/synthetic.h"

struct open_span {
    uint64_t time;
    uint16_t depth;
    uint8_t name_length;
    char name[UINT8_MAX];
};

struct span_stack {
    struct sideband_stamp stamp;   /* of its latest event */
    VECTOR(struct open_span) open; /* the outermost first */
};

/* All zeros is an empty set. */
struct open_spans {
    struct map by_thread; /* of struct span_stack */
};

/* A begin, an end or a loss. */
struct span_event {
    struct sideband_stamp stamp;
    struct synthetic synthetic;
};

/* Returns false for any other record. */
bool span_event_decode(const struct events *events, const struct record *record, struct span_event *out);

/* When the span of a begin or an end with this timestamp started. */
static inline uint64_t span_start(const struct synthetic *event, uint64_t time)
{
    return time - MIN(time, (uint64_t)MAX(event->value, 0));
}

/* The span that a begin opens, or that an end with a duration closes. */
struct open_span span_event_span(const struct span_event *event);

/* Appends a begin with this stamp, which says how long the span has lasted by then. */
void open_span_encode(struct buffer *out, const struct open_span *span, const struct sideband_stamp *stamp);

/* Each thread's events must come in order. */
void open_spans_take(struct open_spans *spans, const struct span_event *event);

static inline struct span_stack *open_spans_of(const struct open_spans *spans, int32_t tid)
{
    return map_get(&spans->by_thread, (uint32_t)tid);
}

void open_spans_forget(struct open_spans *spans, int32_t tid);
void open_spans_free(struct open_spans *spans);
