#include "perfdata/read/dispatch.h"

#include "perfdata/read/splitter.h"
#include "pipeline/reorder.h"

/* A chunk of an ordered pass. */
struct chunk_run {
    struct reorder_run run; /* without records until the chunk is indexed */
    struct chunk *chunk;
    reorder_index index;
};

struct dispatcher {
    struct source source;
    struct recording *recording;
    const struct pipeline *pipeline;
    bool merging;

    pthread_mutex_t lock;
    struct chunk_store store;
    struct splitter splitter;
    uint64_t watermark;   /* how far the model has advanced */
    chunk_vector waiting; /* for the model */
    chunk_vector ready;   /* for a worker, from `next_ready` on */
    size_t next_ready;
    struct reorder reorder; /* takes the place of those two when merging */
    uint64_t sequence;
    u64_vector in_hand; /* the first time in each worker's chunk, or UINT64_MAX */
    bool failed;
};

static void release_waiting(struct dispatcher *dispatcher)
{
    size_t kept = 0;
    vector_each (chunk, &dispatcher->waiting) {
        if ((*chunk)->last_time <= dispatcher->watermark)
            vector_push(&dispatcher->ready, *chunk);
        else
            dispatcher->waiting.items[kept++] = *chunk;
    }
    dispatcher->waiting.count = kept;
}

/* No record that has yet to be looked up is older than this. */
static uint64_t find_horizon(const struct dispatcher *dispatcher)
{
    uint64_t horizon = MIN(dispatcher->watermark, heap_first_time(&dispatcher->reorder.runs));
    vector_each (chunk, &dispatcher->waiting)
        horizon = MIN(horizon, (*chunk)->first_time);
    vector_each (time, &dispatcher->in_hand)
        horizon = MIN(horizon, *time);
    return horizon;
}

/* Called only when no chunk is ready. */
static bool read_more(struct dispatcher *dispatcher, struct error *err)
{
    struct splitter *splitter = &dispatcher->splitter;
    if (!splitter_step(splitter, err))
        return false;
    bool stored = true;
    vector_each (chunk, &splitter->made) {
        if ((*chunk)->last_time > splitter->watermark)
            stored = stored && chunk_spill(&dispatcher->store, *chunk, err);
        if (dispatcher->merging) {
            struct chunk_run *own = memory_allocate(sizeof *own);
            *own = (struct chunk_run){{.position = (*chunk)->position}, *chunk};
            reorder_add(&dispatcher->reorder, &own->run, (*chunk)->first_time);
        } else {
            vector_push(&dispatcher->waiting, *chunk);
        }
    }
    bool any_made = splitter->made.count;
    uint64_t last_time = any_made ? (*vector_last(&splitter->made))->last_time : 0;
    splitter->made.count = 0;
    /* Records that came later than their round promised are behind the watermark already. */
    uint64_t due = dispatcher->merging ? heap_first_time(&dispatcher->reorder.runs) : last_time;
    bool late = any_made && due <= dispatcher->watermark;
    if (splitter->watermark > dispatcher->watermark || (late && splitter->watermark)) {
        struct model *model = dispatcher->recording->model;
        model_retire(model, find_horizon(dispatcher));
        dispatcher->watermark = splitter->watermark;
        model->objects->first_sample_time = dispatcher->recording->counts.times.first;
        model_advance(model, dispatcher->watermark);
        dispatcher->ready.count = dispatcher->next_ready = 0;
        release_waiting(dispatcher);
    }
    return stored;
}

/* This waits until the chunk's first record is due, so only about one chunk for each ring is in memory. */
static bool index_chunk(struct dispatcher *dispatcher, struct chunk_run *own, struct error *err)
{
    const struct pipeline *pipeline = dispatcher->pipeline;
    const struct events *events = dispatcher->recording->events;
    if (chunk_reclaim(&dispatcher->store, own->chunk) && !chunk_reload(own->chunk, err))
        return false;
    struct batch batch = chunk_batch(own->chunk, events);
    struct bytes rest = batch.records;
    /* A wait reaches back from its sample's time. */
    bool wants_samples = !pipeline->filter || pipeline->consumer->wants_waits ||
                         filter_overlaps(pipeline->filter, own->chunk->first_time, own->chunk->last_time);
    for (struct record record; record_take(&rest, &record);) {
        const struct event *event = wants_samples ? events_find_if_sample(events, &record) : NULL;
        struct sample sample;
        /* Check samples here, where their place in the file is still known. */
        if (event && !sample_decode(&event->attr, &record, &sample))
            return batch_fail(&batch, &record, err);
        if (!event && !record_is_in(&record, pipeline->consumer->record_types))
            continue;
        uint64_t time = event ? sample.identity.time : events_other_time(events, &record);
        uint32_t offset = (uint32_t)(record.bytes.data - batch.records.data);
        vector_push(&own->index, (struct reorder_entry){MIN(time, UINT64_MAX - 1), offset});
    }
    reorder_open_run(&own->run, batch.records.data, &own->index);
    return true;
}

static void chunk_run_free(struct dispatcher *dispatcher, struct chunk_run *own)
{
    chunk_free(&dispatcher->store, own->chunk);
    vector_free(&own->index);
    free(own);
}

/* Fills an empty chunk with the next records in time order, up to and including the watermark. */
static bool fill_merged(struct dispatcher *dispatcher, struct chunk *out, struct error *err)
{
    for (struct reorder_run *run; (run = reorder_first(&dispatcher->reorder, dispatcher->watermark));) {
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
        } else if (!index_chunk(dispatcher, own, err)) {
            return false;
        }
        if (!reorder_update(&dispatcher->reorder))
            chunk_run_free(dispatcher, own);
    }
    return true;
}

static bool take_merged(struct dispatcher *dispatcher, struct chunk **taken, struct error *err)
{
    if (!dispatcher->watermark || !reorder_first(&dispatcher->reorder, dispatcher->watermark))
        return true;
    struct chunk *chunk = chunk_new(&dispatcher->store);
    bool filled = fill_merged(dispatcher, chunk, err);
    if (filled && chunk->size)
        *taken = chunk;
    else
        chunk_free(&dispatcher->store, chunk);
    return filled;
}

/* What a worker does next, outside the lock. With neither a chunk nor a block, the input has ended. */
struct work_item {
    struct chunk *chunk;
    struct batch batch;
    bool needs_reload;
    struct chunk *block; /* to read ahead */
};

static bool find_work(struct dispatcher *dispatcher, struct work_item *work, struct error *err)
{
    while (!dispatcher->failed) {
        if (dispatcher->next_ready < dispatcher->ready.count)
            work->chunk = dispatcher->ready.items[dispatcher->next_ready++];
        else if (dispatcher->merging && !take_merged(dispatcher, &work->chunk, err))
            return false;
        if (work->chunk || dispatcher->splitter.finished)
            break;
        work->block = dispatcher->splitter.copying ? NULL : readahead_claim(&dispatcher->splitter.readahead);
        if (work->block)
            break;
        if (!read_more(dispatcher, err))
            return false;
    }
    return true;
}

/* Finishes the last work, which went as `fine` says, and takes the next. */
static bool next_work(struct dispatcher *dispatcher, struct worker *worker, struct work_item *work, bool fine,
                      struct error *err)
{
    WITH_BUSY_LOCK(&dispatcher->lock);
    chunk_free(&dispatcher->store, work->chunk);
    if (work->block)
        work->block->arrived = true;
    *work = (struct work_item){0};
    dispatcher->in_hand.items[worker->index] = UINT64_MAX;
    fine = fine && (worker->pipeline->failed || find_work(dispatcher, work, err));
    dispatcher->failed |= !fine;
    struct chunk *chunk = work->chunk;
    if (chunk) {
        dispatcher->in_hand.items[worker->index] = chunk->first_time;
        work->needs_reload = chunk_reclaim(&dispatcher->store, chunk);
        work->batch = chunk_batch(chunk, dispatcher->recording->events);
        work->batch.sequence = dispatcher->sequence++;
        work->batch.by_position = dispatcher->splitter.by_position;
        if (work->batch.by_position)
            work->batch.position = chunk->position;
    }
    return fine;
}

static bool feed(struct source *source, struct worker *worker, struct error *err)
{
    struct dispatcher *dispatcher = container_of(source, struct dispatcher, source);
    struct work_item work = {0};
    for (bool fine = true; next_work(dispatcher, worker, &work, fine, err);) {
        if (work.block)
            readahead_fill(work.block);
        else if (!work.chunk)
            return true;
        else if (work.needs_reload && !chunk_reload(work.chunk, err))
            fine = false;
        else
            fine = worker_take_batch(worker, &work.batch, err);
    }
    return false;
}

bool dispatch_run(struct recording *recording, struct pipeline *pipeline, bool ordered, struct error *err)
{
    struct dispatcher dispatcher = {.source.feed = feed, .recording = recording, .pipeline = pipeline};
    dispatcher.store = (struct chunk_store){.in_use = 3 * (size_t)pipeline->jobs, .spool = -1};
    splitter_open(&dispatcher.splitter, recording, &dispatcher.store, pipeline->jobs);
    dispatcher.splitter.follows_spans = pipeline_wants_spans(pipeline);
    /* Without timestamps, the file's order is the only one there is. */
    dispatcher.merging = ordered && !dispatcher.splitter.by_position;
    while (dispatcher.in_hand.count < pipeline->jobs)
        vector_push(&dispatcher.in_hand, UINT64_MAX);

    pipeline->source = &dispatcher.source;
    bool done = pipeline_run(pipeline, err);
    pipeline->source = NULL;

    vector_drop_front(&dispatcher.ready, dispatcher.next_ready);
    chunk_free_all(&dispatcher.store, &dispatcher.ready);
    chunk_free_all(&dispatcher.store, &dispatcher.waiting);
    vector_free(&dispatcher.in_hand);
    vector_each (item, &dispatcher.reorder.runs)
        chunk_run_free(&dispatcher, item->value);
    vector_free(&dispatcher.reorder.runs);
    splitter_close(&dispatcher.splitter);
    chunk_store_close(&dispatcher.store);
    return done;
}
