#include "event/open_spans.h"

void open_span_set(struct open_span *span, const struct synthetic *event, uint64_t start)
{
    span->time = start;
    span->depth = event->depth;
    span->name_length = (uint8_t)MIN(event->name.size, sizeof span->name);
    memcpy(span->name, event->name.data, span->name_length);
}

void open_span_encode(struct buffer *out, const struct open_span *span, const struct sideband_stamp *stamp)
{
    uint64_t age = stamp->identity.time - MIN(stamp->identity.time, span->time);
    synthetic_encode(
        out, &(struct synthetic){SYNTHETIC_BEGIN, span->depth, (int64_t)age, open_span_name(span)}, stamp);
}

void span_stack_push(span_stack *stack, const struct synthetic *begin, uint64_t start)
{
    vector_reserve(stack, stack->count + 1);
    open_span_set(&stack->items[stack->count++], begin, start);
}

bool span_event_decode(const struct events *events, const struct record *record, struct span_event *out)
{
    const struct event *event = events_find_if_sample(events, record);
    struct sample sample;
    if (!event || !event->synthetic || !sample_decode(&event->attr, record, &sample))
        return false;
    out->stamp = (struct sideband_stamp){&event->attr, sample.identity};
    return synthetic_decode(sample.raw, &out->synthetic) && synthetic_changes_spans(&out->synthetic);
}

void open_spans_take(struct open_spans *spans, const struct span_event *event)
{
    const struct synthetic *synthetic = &event->synthetic;
    struct thread_spans *thread =
        map_intern(&spans->by_thread, (uint32_t)event->stamp.identity.tid, sizeof *thread);
    thread->stamp = event->stamp;
    while (span_stack_pop(&thread->open, synthetic->depth))
        continue;
    if (synthetic->kind == SYNTHETIC_BEGIN)
        span_stack_push(&thread->open, synthetic, span_start(synthetic, event->stamp.identity.time));
}

void open_spans_forget(struct open_spans *spans, int32_t tid)
{
    struct thread_spans *thread = open_spans_of(spans, tid);
    if (thread)
        vector_free(&thread->open);
    map_delete(&spans->by_thread, (uint32_t)tid);
}

void open_spans_free(struct open_spans *spans)
{
    map_each (slot, &spans->by_thread)
        vector_free(&((struct thread_spans *)slot->value)->open);
    map_delete_all(&spans->by_thread);
}
