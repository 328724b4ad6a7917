/*
 * From a span's begin to its end. An end says how long its span was, so begins only matter for those that
 * stay open. For each thread, the finder's `open` has the time of its trace's last loss.
 */
#include "latency/pairing.h"

/* Each file of a series begins the spans that were open at its start again. */
static bool is_announcement(const struct span_stack *stack, const struct synthetic *begin)
{
    for (size_t i = stack ? stack->open.count : 0; i-- && stack->open.items[i].depth >= begin->depth;) {
        const struct open_span *span = &stack->open.items[i];
        if (span->depth == begin->depth && span->name_length == begin->name.size &&
            bytes_start_with(begin->name, span->name, span->name_length))
            return true;
    }
    return false;
}

static void enter_open(struct finder *finder, const struct open_span *span, struct instant at,
                       enum interval_ending ending)
{
    struct interval interval = {at, at, bytes_of(span->name, span->name_length), .ending = ending};
    interval.start.time = span->time;
    interval.start.cpu = -1;
    finder_enter_open(finder, &interval, finder->lost_at);
}

/*
 * A recording of windows lists the open spans with their ends, so a begin is all that it takes. That may be
 * repeated after each gap.
 */
static void take_begin_in_window(struct finder *finder, const struct span_event *begin)
{
    struct open_span span = span_event_span(begin);
    struct instant at = instant_of(&begin->stamp.identity);
    struct interval listed = {.start.time = span.time};
    if (!latency_stats_find_open(buffer_bytes(finder->windows), &listed))
        return;
    const uint64_t key[] = {span.time, (uint32_t)at.tid};
    if (table_find(&finder->begun, key, sizeof key))
        return;
    table_intern(&finder->begun, key, sizeof key, NULL);
    enter_open(finder, &span, at, ENDING_WATCH);
}

static void take_loss(struct finder *finder, struct instant at)
{
    uint64_t *lost_at = map_get(&finder->open, (uint32_t)at.tid);
    if (!lost_at)
        map_put(&finder->open, (uint32_t)at.tid, lost_at = memory_new(uint64_t));
    *lost_at = at.time;
}

static void take_end(struct finder *finder, struct instant at, const struct synthetic *end)
{
    const uint64_t *lost_at = map_get(&finder->open, (uint32_t)at.tid);
    struct interval interval = {at, at, end->name};
    interval.start.time -= (uint64_t)end->value;
    interval.start.cpu = -1;
    /* In a recording of windows, a loss also stands for each gap, which a long span outlasts. */
    bool spans_loss = lost_at && *lost_at >= interval.start.time && !finder_reads_windows(finder);
    if (end->value >= 0 && !spans_loss)
        finder_enter(finder, &interval, finder->lost_at);
    else if (lost_at && scope_has(&finder->scope, &at))
        finder->stats.spanning_losses++;
}

void spans_take(struct finder *finder, const struct sample_identity *identity, const struct synthetic *event)
{
    struct span_event span_event = {{.identity = *identity}, *event};
    if (event->kind == SYNTHETIC_BEGIN && finder_reads_windows(finder)) {
        take_begin_in_window(finder, &span_event);
        return;
    }
    if (event->kind == SYNTHETIC_END)
        take_end(finder, instant_of(identity), event);
    else if (event->kind == SYNTHETIC_LOST && event->depth != SYNTHETIC_DEEPEST)
        take_loss(finder, instant_of(identity));
    else if (event->kind != SYNTHETIC_BEGIN ||
             is_announcement(open_spans_of(&finder->spans, identity->tid), event))
        return;
    open_spans_take(&finder->spans, &span_event);
}

static void end_thread(struct finder *finder, int32_t tid, const struct departure *departure)
{
    const struct span_stack *stack = open_spans_of(&finder->spans, tid);
    if (stack) {
        struct instant at = instant_of(&stack->stamp.identity);
        at.time = departure->time;
        vector_each (span, &stack->open)
            enter_open(finder, span, at, departure->ending);
    }
    open_spans_forget(&finder->spans, tid);
    free(map_get(&finder->open, (uint32_t)tid));
    map_remove(&finder->open, (uint32_t)tid);
}

void spans_end(struct finder *finder, const struct departure *departure)
{
    if (departure->ending == ENDING_EXIT) {
        end_thread(finder, departure->tid, departure);
        return;
    }
    int_vector tids = {0};
    map_each (slot, &finder->spans.by_thread) {
        const struct sample_identity *identity = &((const struct span_stack *)slot->value)->stamp.identity;
        if (departure->ending == ENDING_WATCH || identity->pid == departure->pid)
            vector_push(&tids, identity->tid);
    }
    vector_each (tid, &tids)
        end_thread(finder, *tid, departure);
    vector_free(&tids);
}
