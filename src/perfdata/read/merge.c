#include "perfdata/read/merge.h"

struct chunk_run {
    struct reorder_run run; /* without records until the chunk is loaded */
    struct chunk *chunk;
    reorder_index index;
};

void merge_add(struct merge *merge, struct chunk *chunk)
{
    struct chunk_run *own = memory_allocate(sizeof *own);
    *own = (struct chunk_run){{.position = chunk->position}, chunk};
    reorder_add(&merge->reorder, &own->run, chunk->first_time);
}

uint64_t merge_next_time(const struct merge *merge)
{
    return heap_first_time(&merge->reorder.runs);
}

static bool load(struct merge *merge, const struct events *events, struct chunk_run *own, struct error *err)
{
    if (chunk_reclaim(merge->store, own->chunk) && !chunk_reload(own->chunk, err))
        return false;
    struct batch batch = chunk_batch(own->chunk, events);
    struct bytes rest = batch.records;
    bool wants_samples =
        !merge->filter || filter_overlaps(merge->filter, own->chunk->first_time, own->chunk->last_time);
    for (struct record record; record_take(&rest, &record);) {
        const struct event *event = wants_samples ? events_find_if_sample(events, &record) : NULL;
        struct sample sample;
        /* Check samples here, where their place in the file is still known. */
        if (event && !sample_decode(&event->attr, &record, &sample))
            return batch_fail(&batch, &record, err);
        if (!event && !record_is_in(&record, merge->record_types))
            continue;
        uint64_t time = event ? sample.identity.time : events_other_time(events, &record);
        uint32_t offset = (uint32_t)(record.bytes.data - batch.records.data);
        vector_push(&own->index, (struct reorder_entry){MIN(time, UINT64_MAX - 1), offset});
    }
    reorder_open_run(&own->run, batch.records.data, &own->index);
    return true;
}

static void chunk_run_free(struct merge *merge, struct chunk_run *own)
{
    chunk_free(merge->store, own->chunk);
    vector_free(&own->index);
    free(own);
}

bool merge_fill(struct merge *merge, const struct events *events, uint64_t watermark, struct chunk *out,
                struct error *err)
{
    for (struct reorder_run *run; (run = reorder_first(&merge->reorder, watermark));) {
        struct chunk_run *own = container_of(run, struct chunk_run, run);
        if (run->records) {
            struct bytes record = reorder_next_record(run).bytes;
            if (out->size + record.size > CHUNK_CAPACITY)
                break;
            memcpy(out->data + out->size, record.data, record.size);
            out->size += record.size;
            out->last_time = run->next++->time;
            out->first_time = MIN(out->first_time, out->last_time);
            out->file = own->chunk->file;
        } else if (!load(merge, events, own, err)) {
            return false;
        }
        if (!reorder_update(&merge->reorder))
            chunk_run_free(merge, own);
    }
    return true;
}

void merge_free(struct merge *merge)
{
    vector_each (item, &merge->reorder.runs)
        chunk_run_free(merge, item->value);
    vector_free(&merge->reorder.runs);
}
