#include "event/open_spans.h"

bool span_event_decode(const struct events *events, const struct record *record, struct span_event *out)
{
    const struct event *event =
        record->type == PERF_RECORD_SAMPLE ? events_find_for_sample(events, record) : NULL;
    struct sample sample;
    if (!event || !event->synthetic || !sample_decode(&event->attr, record, &sample) ||
        !synthetic_decode(sample.raw, &out->synthetic))
        return false;
    out->stamp = (struct sideband_stamp){&event->attr, sample.identity};
    enum synthetic_kind kind = out->synthetic.kind;
    return kind == SYNTHETIC_BEGIN || kind == SYNTHETIC_END || kind == SYNTHETIC_LOST;
}

struct open_span span_event_span(const struct span_event *event)
{
    const struct synthetic *synthetic = &event->synthetic;
    struct open_span span = {span_start(synthetic, event->stamp.identity.time), synthetic->depth};
    span.name_length = (uint8_t)MIN(synthetic->name.size, sizeof span.name);
    memcpy(span.name, synthetic->name.data, span.name_length);
    return span;
}

void open_span_encode(struct buffer *out, const struct open_span *span, const struct sideband_stamp *stamp)
{
    uint64_t age = stamp->identity.time - MIN(stamp->identity.time, span->time);
    struct synthetic begin = {SYNTHETIC_BEGIN, span->depth, (int64_t)age,
                              bytes_of(span->name, span->name_length)};
    synthetic_encode(out, &begin, stamp);
}

void open_spans_take(struct open_spans *spans, const struct span_event *event)
{
    int32_t tid = event->stamp.identity.tid;
    struct span_stack *stack = open_spans_of(spans, tid);
    if (!stack) {
        stack = memory_new(struct span_stack);
        map_put(&spans->by_thread, (uint32_t)tid, stack);
    }
    stack->stamp = event->stamp;
    while (stack->open.count && vector_last(&stack->open)->depth >= event->synthetic.depth)
        stack->open.count--;
    if (event->synthetic.kind == SYNTHETIC_BEGIN)
        vector_push(&stack->open, span_event_span(event));
}

static void stack_free(struct span_stack *stack)
{
    vector_free(&stack->open);
    free(stack);
}

void open_spans_forget(struct open_spans *spans, int32_t tid)
{
    struct span_stack *stack = open_spans_of(spans, tid);
    if (!stack)
        return;
    stack_free(stack);
    map_remove(&spans->by_thread, (uint32_t)tid);
}

void open_spans_free(struct open_spans *spans)
{
    map_each (slot, &spans->by_thread)
        stack_free(slot->value);
    map_free(&spans->by_thread);
}
