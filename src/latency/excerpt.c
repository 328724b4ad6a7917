#include "latency/excerpt.h"

#include "event/open_spans.h"

#define WINDOW_TRACE_TYPES                                                      \
    (RECORD_BIT(PERF_RECORD_SWITCH) | RECORD_BIT(PERF_RECORD_SWITCH_CPU_WIDE) | \
     RECORD_BIT(PERF_RECORD_LOST) | RECORD_BIT(PERF_RECORD_THROTTLE) | RECORD_BIT(PERF_RECORD_UNTHROTTLE))

#define ANNOUNCEMENT_NS 256

/* Returns whether any window covers the time. */
static bool move_to(struct excerpt *excerpt, uint64_t time)
{
    while (excerpt->next < excerpt->by_start.count &&
           excerpt->by_start.items[excerpt->next]->window->from <= time)
        vector_push(&excerpt->current, excerpt->by_start.items[excerpt->next++]);
    for (size_t i = excerpt->current.count; i--;)
        if (excerpt->current.items[i]->window->interval.end.time < time)
            vector_remove(&excerpt->current, i);
    return excerpt->current.count;
}

/* Stacks are built here, for the few samples that are wanted. */
static bool pick(struct excerpt *excerpt, struct worker *worker, const struct resolved_sample *resolved)
{
    const struct sample *sample = resolved->sample;
    if (!move_to(excerpt, sample->identity.time))
        return false;
    struct happening happening = happening_of(&excerpt->schemas, resolved->event, sample);
    if (resolved->event->synthetic)
        happening.schema = NULL;
    bool picked = false;
    vector_each (trace, &excerpt->current) {
        if (!window_trace_wants(*trace, &happening))
            continue;
        if (!picked)
            stack_build(&worker->stack, &worker->locator, resolved->event, sample,
                        worker->pipeline->may_unwind);
        picked = true;
        window_trace_add_sample(*trace, worker, resolved, &happening);
    }
    return picked;
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    struct excerpt *excerpt = container_of(consumer, struct excerpt, consumer);
    if (pick(excerpt, worker, resolved) && excerpt->copy)
        excerpt->copy->sample(excerpt->copy, worker, resolved);
}

/* A history announces the spans that are open where a window starts, with begins dated a moment before. */
static bool announces_span(const struct excerpt *excerpt, const struct sample *sample,
                           const struct synthetic *synthetic)
{
    const struct window_trace *next =
        excerpt->next < excerpt->by_start.count ? excerpt->by_start.items[excerpt->next] : NULL;
    return synthetic->kind == SYNTHETIC_BEGIN && next &&
           next->window->from - sample->identity.time <= ANNOUNCEMENT_NS &&
           window_trace_wants(next, &(struct happening){.at = instant_of(&sample->identity)});
}

/* Nothing else tells a reader of a span that has no end, so its begin is wanted wherever it stands. */
static bool begins_open_span(const struct excerpt *excerpt, const struct sample *sample,
                             const struct synthetic *synthetic)
{
    return synthetic->kind == SYNTHETIC_BEGIN &&
           map_get(&excerpt->open_by_start, span_start(synthetic, sample->identity.time));
}

static void take_synthetic(struct consumer *consumer, struct worker *worker,
                           const struct resolved_sample *resolved, const struct synthetic *synthetic)
{
    struct excerpt *excerpt = container_of(consumer, struct excerpt, consumer);
    bool picked = pick(excerpt, worker, resolved) || announces_span(excerpt, resolved->sample, synthetic) ||
                  begins_open_span(excerpt, resolved->sample, synthetic);
    if (picked && excerpt->copy)
        excerpt->copy->synthetic(excerpt->copy, worker, resolved, synthetic);
}

static bool pick_record(struct excerpt *excerpt, struct worker *worker, const struct events *events,
                        const struct record *record)
{
    const struct event *event = events_find_for_other(events, record);
    struct sample_identity identity;
    if (!event || !sample_decode_trailer(&event->attr, record, &identity) || !move_to(excerpt, identity.time))
        return false;
    struct happening happening = {.at = instant_of(&identity)};
    const char *comm = locator_choose(&worker->locator, identity.pid, identity.tid, identity.time)->comm;
    bool picked = false;
    vector_each (trace, &excerpt->current) {
        bool is_any_loss = record->type == PERF_RECORD_LOST && !interval_is_of_cpu((*trace)->kind);
        if (is_any_loss || window_trace_wants(*trace, &happening)) {
            window_trace_add_record(*trace, record, happening.at, comm);
            picked = true;
        }
    }
    return picked;
}

static void take_record(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                        const struct record *record)
{
    struct excerpt *excerpt = container_of(consumer, struct excerpt, consumer);
    bool picked = record_is_in(record, SIDEBAND_TYPES)
                      ? events_other_time(batch->events, record) <= excerpt->last_end
                      : pick_record(excerpt, worker, batch->events, record);
    if (picked && excerpt->copy)
        excerpt->copy->record(excerpt->copy, worker, batch, record);
}

static bool finish_batch(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                         struct error *err)
{
    struct consumer *copy = container_of(consumer, struct excerpt, consumer)->copy;
    return !copy || copy->batch_done(copy, worker, batch, err);
}

static int compare_starts(const void *left, const void *right)
{
    const struct window_trace *const *a = left, *const *b = right;
    return COMPARE((*a)->window->from, (*b)->window->from);
}

void excerpt_open(struct excerpt *excerpt, const struct latency_stats *stats, size_t run,
                  const struct buffer *formats, struct consumer *copy)
{
    *excerpt = (struct excerpt){.consumer = {.record_types = WINDOW_TRACE_TYPES | (copy ? SIDEBAND_TYPES : 0),
                                             .sample = take_sample,
                                             .synthetic = take_synthetic,
                                             .record = take_record,
                                             .batch_done = finish_batch},
                                .copy = copy,
                                .schemas.formats = formats};
    vector_each (window, &stats->worst) {
        if ((*window)->run != run)
            continue;
        vector_push(&excerpt->traces, (struct window_trace){*window, stats->options.kind});
        excerpt->last_end = MAX(excerpt->last_end, (*window)->interval.end.time);
        if (interval_is_open(&(*window)->interval))
            map_put(&excerpt->open_by_start, (*window)->interval.start.time, *window);
    }
    vector_each (trace, &excerpt->traces)
        vector_push(&excerpt->by_start, trace);
    vector_sort(&excerpt->by_start, compare_starts);
}

void excerpt_finish(struct excerpt *excerpt)
{
    vector_each (trace, &excerpt->traces)
        window_trace_finish(trace);
}

void excerpt_close(struct excerpt *excerpt)
{
    vector_each (trace, &excerpt->traces)
        window_trace_free(trace);
    vector_free(&excerpt->traces);
    vector_free(&excerpt->by_start);
    vector_free(&excerpt->current);
    map_free(&excerpt->open_by_start);
    tracepoint_schemas_free(&excerpt->schemas);
}
