#include "perfdata/read/interleave.h"

struct shared_chunk {
    struct chunk *chunk;
    size_t runs;
};

/* A record's place in the order. */
struct order_key {
    uint64_t time, position;
};

static struct order_key key_of(const struct reorder_run *run, const struct reorder_entry *entry)
{
    return (struct order_key){entry->time, run->position + entry->offset};
}

static bool is_after(struct order_key a, struct order_key b)
{
    return a.time != b.time ? a.time > b.time : a.position > b.position;
}

void interleaver_add(struct interleaver *interleaver, struct chunk *chunk)
{
    heap_push(&interleaver->waiting, (struct heap_item){chunk->first_time, chunk->position, chunk});
}

static void release_runs(struct interleaver *interleaver, chunk_run_vector *runs)
{
    vector_each (run, runs) {
        if (--run->shared->runs)
            continue;
        chunk_free(interleaver->store, run->shared->chunk);
        free(run->shared);
    }
    runs->count = 0;
}

void interleaver_close(struct interleaver *interleaver)
{
    vector_each (item, &interleaver->waiting)
        chunk_free(interleaver->store, item->value);
    vector_free(&interleaver->waiting);
    release_runs(interleaver, &interleaver->begun);
    vector_free(&interleaver->begun);
}

static uint64_t first_time_of(const chunk_run_vector *runs)
{
    uint64_t first = UINT64_MAX;
    vector_each (each, runs)
        first = MIN(first, each->run.next->time);
    return first;
}

uint64_t interleaver_first_time(const struct interleaver *interleaver)
{
    uint64_t first = first_time_of(&interleaver->begun);
    return MIN(first, heap_first_time(&interleaver->waiting));
}

static bool wants_samples(const struct pipeline *pipeline, const struct chunk *chunk)
{
    /* A wait reaches back from its sample's time. A block that was read ahead has no times yet. */
    return !pipeline->filter || pipeline->consumer->wants_waits || chunk->first_time == UINT64_MAX ||
           filter_overlaps(pipeline->filter, chunk->first_time, chunk->last_time);
}

bool interleaver_index(const struct interleaver *interleaver, struct chunk *chunk, struct batch batch,
                       struct error *err)
{
    const struct pipeline *pipeline = interleaver->pipeline;
    bool with_samples = wants_samples(pipeline, chunk);
    struct bytes rest = batch.records;
    struct sample sample = {0};
    chunk->index.count = 0;
    vector_reserve(&chunk->index, rest.size / 128);
    for (struct record record; record_take(&rest, &record);) {
        const struct event *event = with_samples ? events_find_if_sample(batch.events, &record) : NULL;
        if (event && !sample_decode_next(&event->attr, &record, &sample))
            return batch_fail(&batch, &record, err);
        if (!event && !record_is_in(&record, pipeline->consumer->record_types))
            continue;
        uint64_t time = event ? sample.identity.time : events_other_time(batch.events, &record);
        uint32_t offset = (uint32_t)(record.bytes.data - batch.records.data);
        vector_push(&chunk->index, (struct reorder_entry){MIN(time, UINT64_MAX - 1), offset});
    }
    reorder_sort(&chunk->index);
    chunk->is_indexed = true;
    return true;
}

static bool begin_first_chunk(struct interleaver *interleaver, const struct events *events, struct error *err)
{
    struct chunk *chunk = interleaver->waiting.items[0].value;
    if (chunk_reclaim(interleaver->store, chunk) && !chunk_reload(chunk, err))
        return false;
    if (!chunk->is_indexed && !interleaver_index(interleaver, chunk, chunk_batch(chunk, events), err))
        return false;
    heap_pop(&interleaver->waiting);
    if (!chunk->index.count) {
        chunk_free(interleaver->store, chunk);
        return true;
    }
    struct shared_chunk *shared = memory_allocate(sizeof *shared);
    *shared = (struct shared_chunk){chunk, 1};
    const struct reorder_entry *first = chunk->index.items;
    vector_push(
        &interleaver->begun,
        (struct chunk_run){{chunk->data, first, first + chunk->index.count, chunk->position}, shared});
    return true;
}

/* Each chunk gives at most a part of itself, so a cut has between a fraction of one and a few of them. */
static struct order_key limit_by(const struct chunk_run *each, size_t run_count, struct order_key limit)
{
    size_t part = each->shared->chunk->index.count / (1 + run_count / 4) + 1,
           left = (size_t)(each->run.end - each->run.next);
    struct order_key last = key_of(&each->run, each->run.next + MIN(part, left) - 1);
    return is_after(limit, last) ? last : limit;
}

static const struct reorder_entry *first_after(const struct reorder_run *run, struct order_key limit)
{
    const struct reorder_entry *low = run->next, *high = run->end;
    while (low < high) {
        const struct reorder_entry *middle = low + (high - low) / 2;
        if (is_after(key_of(run, middle), limit))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool interleaver_cut(struct interleaver *interleaver, const struct events *events, uint64_t watermark,
                     struct interleaved *cut, struct error *err)
{
    chunk_run_vector *begun = &interleaver->begun;
    const heap_vector *waiting = &interleaver->waiting;
    struct order_key limit = {watermark, UINT64_MAX};
    for (size_t seen = 0;;) {
        for (; seen < begun->count; seen++)
            limit = limit_by(&begun->items[seen], begun->count, limit);
        if (!waiting->count ||
            is_after((struct order_key){waiting->items[0].time, waiting->items[0].order}, limit))
            break;
        if (!begin_first_chunk(interleaver, events, err))
            return false;
    }
    size_t kept = 0;
    vector_each (each, begun) {
        struct chunk_run slice = *each;
        slice.run.end = each->run.next = first_after(&each->run, limit);
        bool is_in_cut = slice.run.next != slice.run.end, goes_on = each->run.next != each->run.end;
        each->shared->runs += is_in_cut && goes_on;
        if (is_in_cut)
            vector_push(&cut->slices, slice);
        if (goes_on)
            begun->items[kept++] = *each;
    }
    begun->count = kept;
    return true;
}

void interleaver_release(struct interleaver *interleaver, struct interleaved *cut)
{
    release_runs(interleaver, &cut->slices);
}

uint64_t interleaved_first_time(const struct interleaved *cut)
{
    return first_time_of(&cut->slices);
}

struct batch interleaved_merge(struct interleaved *cut, const struct events *events)
{
    struct batch batch = {
        .events = events, .counter_steps = true, .file = cut->slices.items[0].shared->chunk->origin.file};
    vector_each (slice, &cut->slices)
        reorder_add(&cut->reorder, &slice->run, slice->run.next->time);
    cut->records.size = 0;
    for (struct reorder_run *run; (run = reorder_first(&cut->reorder, UINT64_MAX));
         reorder_update(&cut->reorder)) {
        buffer_add_bytes(&cut->records, reorder_next_record(run).bytes);
        batch.position = run->next++->time;
    }
    batch.records = buffer_bytes(&cut->records);
    return batch;
}

void interleaved_free(struct interleaved *cut)
{
    vector_free(&cut->slices);
    vector_free(&cut->reorder.runs);
    buffer_free(&cut->records);
}
