#include "pipeline/leaf_run.h"

#define LEAVES_AT_A_TIME 256

/* What the samples of a run have in common. A word that they lack is stood in for by the thread's. */
struct run_pattern {
    size_t thread_at, id_at, cpu_at;
    uint64_t thread, id, cpu;
    uint64_t from, duration;
    size_t min_size; /* up to and including the length of any callchain */
    bool has_callchain;
};

static struct run_pattern pattern_of(const struct event *event, const struct task *task, const uint8_t *first)
{
    bool has_callchain = event->attr.sample_type & PERF_SAMPLE_CALLCHAIN;
    size_t thread_at = event->time_offset - sizeof(uint64_t),
           id_at = event->id_offset ? event->id_offset : thread_at,
           cpu_at = event->cpu_offset ? event->cpu_offset : thread_at;
    return (struct run_pattern){thread_at,
                                id_at,
                                cpu_at,
                                load_u64(first + thread_at),
                                load_u64(first + id_at),
                                load_u64(first + cpu_at),
                                task->from,
                                task->until - task->from,
                                event->fixed_size + has_callchain * sizeof(uint64_t),
                                has_callchain};
}

/* A record that is too short does not match, so the usual path reports it. */
static inline bool matches(const struct run_pattern *run, const struct record *record)
{
    const uint8_t *data = record->bytes.data;
    if (record->type != PERF_RECORD_SAMPLE || record->bytes.size < run->min_size)
        return false;
    uint64_t differences = (load_u64(data + run->thread_at) ^ run->thread) |
                           (load_u64(data + run->id_at) ^ run->id) |
                           (load_u64(data + run->cpu_at) ^ run->cpu);
    if (differences || load_u64(data + run->thread_at + sizeof(uint64_t)) - run->from >= run->duration)
        return false;
    return !run->has_callchain || load_u64(data + run->min_size - sizeof(uint64_t)) <=
                                      (record->bytes.size - run->min_size) / sizeof(uint64_t);
}

void leaf_run_take(struct worker *worker, const struct record *first, struct bytes *records)
{
    const struct event *event = worker->resolved.event;
    struct consumer *consumer = worker->pipeline->consumer;
    struct locator *locator = &worker->locator;
    const struct run_pattern run = pattern_of(event, locator->task, first->bytes.data);
    size_t period_at =
        event->attr.sample_type & PERF_SAMPLE_PERIOD ? event->fixed_size - sizeof(uint64_t) : 0;
    struct leaf_sample leaves[LEAVES_AT_A_TIME];
    size_t count = 0;
    struct bytes rest = *records, next = rest;
    for (struct record record; record_take(&next, &record) && matches(&run, &record); rest = next) {
        const uint8_t *data = record.bytes.data;
        record_prefetch_after(&record);
        struct stack_frame leaf;
        locator->time = load_u64(data + run.thread_at + sizeof(uint64_t));
        locator_find_leaf(locator, load_u64(data + run.thread_at - sizeof(uint64_t)),
                          locator_kind_of_mode(record.misc), &leaf);
        leaves[count].frame_id = leaf.frame_id;
        leaves[count].period = period_at ? load_u64(data + period_at) : event->attr.sample_period;
        if (++count == countof(leaves)) {
            consumer->leaves(consumer, worker, leaves, count);
            count = 0;
        }
    }
    if (count)
        consumer->leaves(consumer, worker, leaves, count);
    *records = rest;
}
