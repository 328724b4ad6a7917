/* The stack of spans that a thread is in, and those of all threads in a stream of records. One thread at a
 * time. */
#pragma once

#include "event/event.h"

struct open_span {
    uint64_t time;
    uint16_t depth; /* its outer span's need not be one less, where a begin was not seen */
    uint8_t name_length;
    char name[UINT8_MAX];
};

static inline struct bytes open_span_name(const struct open_span *span)
{
    return bytes_of(span->name, span->name_length);
}

/* Fills in the span that a begin opens, or that an end with a duration closes. */
void open_span_set(struct open_span *span, const struct synthetic *event, uint64_t start);

/* Appends a begin with this stamp, which says how long the span has lasted by then. */
void open_span_encode(struct buffer *out, const struct open_span *span, const struct sideband_stamp *stamp);

/* The outermost first. */
typedef VECTOR(struct open_span) span_stack;

void span_stack_push(span_stack *stack, const struct synthetic *begin, uint64_t start);

/* Removes the innermost span if it is at least this deep, or returns NULL. It is valid until the next push.
 */
static inline const struct open_span *span_stack_pop(span_stack *stack, uint32_t depth)
{
    return stack->count && vector_last(stack)->depth >= depth ? &stack->items[--stack->count] : NULL;
}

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

struct thread_spans {
    struct sideband_stamp stamp; /* of its latest event */
    span_stack open;
};

/* All zeros is an empty set. */
struct open_spans {
    struct map by_thread; /* of struct thread_spans */
};

/* Each thread's events must come in order. */
void open_spans_take(struct open_spans *spans, const struct span_event *event);

static inline struct thread_spans *open_spans_of(const struct open_spans *spans, int32_t tid)
{
    return map_get(&spans->by_thread, (uint32_t)tid);
}

void open_spans_forget(struct open_spans *spans, int32_t tid);
void open_spans_free(struct open_spans *spans);
