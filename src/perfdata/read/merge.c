#include "perfdata/read/merge.h"

struct entry {
    uint64_t time;
    uint32_t offset;
};

/* One chunk's records, the earliest first. */
struct run {
    struct chunk *chunk;
    bool indexed;
    VECTOR(struct entry) entries;
    size_t next;
};

/* Equal times keep the file's order. */
void merge_add(struct merge *merge, struct chunk *chunk)
{
    struct run *run = memory_new(struct run);
    run->chunk = chunk;
    heap_push(&merge->heap, (struct heap_item){chunk->first_time, chunk->position, run});
}

uint64_t merge_next_time(const struct merge *merge)
{
    return heap_first_time(&merge->heap);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->offset, b->offset);
}

static bool has_wanted_samples(const struct merge *merge, const struct chunk *chunk)
{
    if (!merge->filter || !merge->filter->times.count)
        return true;
    vector_each (range, &merge->filter->times)
        if (range->first <= chunk->last_time && range->last >= chunk->first_time)
            return true;
    return false;
}

static bool index_run(struct merge *merge, const struct events *events, struct run *run, struct error *err)
{
    if (chunk_reclaim(merge->store, run->chunk) && !chunk_reload(run->chunk, err))
        return false;
    struct batch batch = chunk_batch(run->chunk, events);
    struct bytes rest = batch.records;
    bool sorted = true, wants_samples = has_wanted_samples(merge, run->chunk);
    for (struct record record; record_take(&rest, &record);) {
        struct entry entry = {.offset = (uint32_t)(record.bytes.data - batch.records.data)};
        const struct event *event = record.type == PERF_RECORD_SAMPLE && wants_samples
                                        ? events_find_for_sample(events, &record)
                                        : NULL;
        struct sample sample;
        /* Check samples here, where their place in the file is still known. */
        if (event && !sample_decode(&event->attr, &record, &sample))
            return batch_fail(&batch, &record, err);
        if (!event && !record_is_in(&record, merge->record_types))
            continue;
        entry.time = MIN(event ? sample.identity.time : events_other_time(events, &record), UINT64_MAX - 1);
        sorted &= !run->entries.count || vector_last(&run->entries)->time <= entry.time;
        vector_push(&run->entries, entry);
    }
    if (!sorted)
        vector_sort(&run->entries, compare_entries);
    run->indexed = true;
    return true;
}

static void run_free(struct merge *merge, struct run *run)
{
    chunk_free(merge->store, run->chunk);
    vector_free(&run->entries);
    free(run);
}

bool merge_fill(struct merge *merge, const struct events *events, uint64_t watermark, struct chunk *out,
                struct error *err)
{
    while (merge->heap.count && merge_next_time(merge) <= watermark) {
        struct heap_item *first = &merge->heap.items[0];
        struct run *run = first->value;
        if (run->indexed) {
            const uint8_t *record = run->chunk->data + run->entries.items[run->next].offset;
            if (out->size + record_size(record) > CHUNK_CAPACITY)
                break;
            memcpy(out->data + out->size, record, record_size(record));
            out->size += record_size(record);
            out->first_time = MIN(out->first_time, first->time);
            out->last_time = first->time;
            out->file = run->chunk->file;
            run->next++;
        } else if (!index_run(merge, events, run, err)) {
            return false;
        }
        if (run->next < run->entries.count) {
            first->time = run->entries.items[run->next].time;
            heap_sink_first(&merge->heap);
        } else {
            run_free(merge, run);
            heap_pop(&merge->heap);
        }
    }
    return true;
}

void merge_free(struct merge *merge)
{
    vector_each (item, &merge->heap)
        run_free(merge, item->value);
    vector_free(&merge->heap);
}
