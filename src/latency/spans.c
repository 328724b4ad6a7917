/*
 * From a span's begin to its end. An end says how long its span was, so begins only matter for those that
 * stay open. For each thread, the finder's `open` has the time of its trace's last loss.
 */
#include "latency/pairing.h"

/* Each file of a series begins the spans that were open at its start again. */
static bool is_repeated(const struct finder *finder, int32_t tid, const struct synthetic *begin)
{
    const struct thread_spans *thread = open_spans_of(&finder->spans, tid);
    span_stack stack = thread ? thread->open : (span_stack){0};
    for (const struct open_span *span; (span = span_stack_pop(&stack, begin->depth));)
        if (span->depth == begin->depth && span->name_length == begin->name.size)
            return bytes_start_with(begin->name, span->name, span->name_length);
    return false;
}

/* Only the thread is known of a span's start, and not the CPU. */
static struct interval interval_of(uint64_t start, struct instant end, struct bytes name,
                                   enum interval_ending ending)
{
    return (struct interval){{start, -1, end.pid, end.tid}, end, name, .ending = ending};
}

/* A recording of windows lists the ends of its open spans, and may repeat their begins after each gap. */
static void take_begin_in_window(struct finder *finder, struct instant at, const struct synthetic *begin)
{
    struct interval interval = interval_of(span_start(begin, at.time), at, begin->name, ENDING_WATCH);
    const uint64_t key[] = {interval.start.time, (uint32_t)at.tid};
    bool is_new = false;
    if (latency_stats_find_open(buffer_bytes(finder->windows), &interval))
        table_intern(&finder->begun, key, sizeof key, &is_new);
    if (is_new)
        finder_enter_open(finder, &interval, finder->lost_at);
}

static void take_end(struct finder *finder, struct instant at, const struct synthetic *end)
{
    const uint64_t *lost_at = map_get(&finder->open, (uint32_t)at.tid);
    struct interval interval =
        interval_of(at.time - (uint64_t)MAX(end->value, 0), at, end->name, ENDING_SEEN);
    /* In a recording of windows, a loss also stands for each gap, which a long span outlasts. */
    bool spans_loss = lost_at && *lost_at >= interval.start.time && !finder_reads_windows(finder);
    if (end->value >= 0 && !spans_loss)
        finder_enter(finder, &interval, finder->lost_at);
    else if (lost_at && finder_covers(finder, &interval))
        finder->stats.spanning_losses++;
}

void spans_take(struct finder *finder, const struct span_event *event)
{
    const struct synthetic *synthetic = &event->synthetic;
    struct instant at = instant_of(&event->stamp.identity);
    if (synthetic->kind == SYNTHETIC_BEGIN && finder_reads_windows(finder)) {
        take_begin_in_window(finder, at, synthetic);
        return;
    }
    if (synthetic->kind == SYNTHETIC_END)
        take_end(finder, at, synthetic);
    else if (synthetic->kind == SYNTHETIC_LOST && synthetic->depth != SYNTHETIC_DEEPEST)
        *(uint64_t *)map_intern(&finder->open, (uint32_t)at.tid, sizeof at.time) = at.time;
    else if (synthetic->kind != SYNTHETIC_BEGIN || is_repeated(finder, at.tid, synthetic))
        return;
    open_spans_take(&finder->spans, event);
}

static void end_thread(struct finder *finder, const struct thread_spans *thread,
                       const struct interval_cutoff *cutoff)
{
    struct instant at = instant_of(&thread->stamp.identity);
    at.time = cutoff->time;
    vector_each (span, &thread->open) {
        struct interval interval = interval_of(span->time, at, open_span_name(span), cutoff->ending);
        finder_enter_open(finder, &interval, finder->lost_at);
    }
    open_spans_forget(&finder->spans, at.tid);
    map_delete(&finder->open, (uint32_t)at.tid);
}

void spans_end(struct finder *finder, const struct interval_cutoff *cutoff)
{
    const struct thread_spans *thread = open_spans_of(&finder->spans, cutoff->tid);
    if (cutoff->ending == ENDING_EXIT) {
        if (thread)
            end_thread(finder, thread, cutoff);
        return;
    }
    CLEANUP(map_free) struct map all = map_copy(&finder->spans.by_thread);
    map_each (slot, &all) {
        thread = slot->value;
        if (cutoff->ending == ENDING_WATCH || thread->stamp.identity.pid == cutoff->pid)
            end_thread(finder, thread, cutoff);
    }
}
