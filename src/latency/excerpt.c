#include "latency/excerpt.h"

#include "event/open_spans.h"

#define WINDOW_TRACE_TYPES                                                      \
    (RECORD_BIT(PERF_RECORD_SWITCH) | RECORD_BIT(PERF_RECORD_SWITCH_CPU_WIDE) | \
     RECORD_BIT(PERF_RECORD_LOST) | RECORD_BIT(PERF_RECORD_THROTTLE) | RECORD_BIT(PERF_RECORD_UNTHROTTLE))

#define REPEATED_BEGIN_NS 256

/* Returns whether any window covers the time. */
static bool move_to(struct excerpt *excerpt, uint64_t time)
{
    while (excerpt->next < excerpt->traces.count && excerpt->traces.items[excerpt->next].window->from <= time)
        vector_push(&excerpt->current, &excerpt->traces.items[excerpt->next++]);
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
    struct hit hit = hit_of(&excerpt->schemas, resolved->event, sample);
    if (resolved->event->synthetic)
        hit.schema = NULL;
    bool picked = false;
    vector_each (trace, &excerpt->current) {
        if (!window_trace_wants(*trace, &hit))
            continue;
        if (!picked)
            stack_build(&worker->stack, &worker->locator, resolved->event, sample, worker->pipeline->arch);
        picked = true;
        window_trace_add_sample(*trace, worker, resolved, &hit);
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

/* Whether a window needs a begin from outside it. */
static bool is_needed_begin(const struct excerpt *excerpt, const struct synthetic *begin, struct instant at)
{
    /* Nothing else shows a reader a span that has no end. */
    if (map_get(&excerpt->open_by_start, span_start(begin, at.time)))
        return true;
    if (excerpt->next == excerpt->traces.count)
        return false;
    /* A history repeats the begins of the spans that are open where a window starts, a moment before. */
    const struct window_trace *next = &excerpt->traces.items[excerpt->next];
    return next->window->from - at.time <= REPEATED_BEGIN_NS &&
           window_trace_wants(next, &(struct hit){.at = at});
}

static void take_synthetic(struct consumer *consumer, struct worker *worker,
                           const struct resolved_sample *resolved, const struct synthetic *synthetic)
{
    struct excerpt *excerpt = container_of(consumer, struct excerpt, consumer);
    bool picked = pick(excerpt, worker, resolved);
    if (!picked && synthetic->kind == SYNTHETIC_BEGIN)
        picked = is_needed_begin(excerpt, synthetic, instant_of(&resolved->sample->identity));
    if (picked && excerpt->copy)
        excerpt->copy->synthetic(excerpt->copy, worker, resolved, synthetic);
}

static bool pick_record(struct excerpt *excerpt, struct worker *worker, const struct events *events,
                        const struct record *record)
{
    struct sample_identity identity;
    if (!events_identity(events, record, &identity) || !move_to(excerpt, identity.time))
        return false;
    struct hit hit = {.at = instant_of(&identity)};
    const char *comm = locator_choose(&worker->locator, identity.pid, identity.tid, identity.time)->comm;
    bool picked = false;
    vector_each (trace, &excerpt->current) {
        bool is_any_loss = record->type == PERF_RECORD_LOST && !interval_is_of_cpu((*trace)->kind);
        if (is_any_loss || window_trace_wants(*trace, &hit)) {
            window_trace_add_record(*trace, record, hit.at, comm);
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
    const struct window_trace *a = left, *b = right;
    return COMPARE(a->window->from, b->window->from);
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
        size_t rank = (size_t)(window - stats->worst.items) + 1;
        vector_push(&excerpt->traces, (struct window_trace){*window, stats->options.kind, rank});
        excerpt->last_end = MAX(excerpt->last_end, (*window)->interval.end.time);
        if (interval_is_open(&(*window)->interval))
            map_put(&excerpt->open_by_start, (*window)->interval.start.time, *window);
    }
    vector_sort(&excerpt->traces, compare_starts);
}

void excerpt_close(struct excerpt *excerpt)
{
    vector_each (trace, &excerpt->traces)
        window_trace_free(trace);
    vector_free(&excerpt->traces);
    vector_free(&excerpt->current);
    map_free(&excerpt->open_by_start);
    tracepoint_schemas_free(&excerpt->schemas);
}
