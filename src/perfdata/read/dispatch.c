#include "perfdata/read/dispatch.h"

#include "perfdata/read/merge.h"
#include "perfdata/read/splitter.h"

struct dispatcher {
    struct source source;
    struct recording *recording;
    bool merging;

    pthread_mutex_t lock;
    struct chunk_store store;
    struct splitter splitter;
    uint64_t watermark;   /* how far the model has advanced */
    chunk_vector waiting; /* for the model */
    chunk_vector ready;   /* for a worker, from `next_ready` on */
    size_t next_ready;
    struct merge merge;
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
    uint64_t horizon = MIN(dispatcher->watermark, merge_next_time(&dispatcher->merge));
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
            stored = stored && chunk_set_aside(&dispatcher->store, *chunk, err);
        if (dispatcher->merging)
            merge_add(&dispatcher->merge, *chunk);
        else
            vector_push(&dispatcher->waiting, *chunk);
    }
    bool any_made = splitter->made.count;
    splitter->made.count = 0;
    /* Records that came later than their round promised are behind the watermark already. */
    bool late = any_made && (dispatcher->merging
                                 ? merge_next_time(&dispatcher->merge)
                                 : (*vector_last(&dispatcher->waiting))->last_time) <= dispatcher->watermark;
    if (splitter->watermark > dispatcher->watermark || (late && splitter->watermark)) {
        struct model *model = dispatcher->recording->model;
        model_retire(model, find_horizon(dispatcher));
        dispatcher->watermark = splitter->watermark;
        model_advance(model, dispatcher->watermark);
        dispatcher->ready.count = dispatcher->next_ready = 0;
        release_waiting(dispatcher);
    }
    return stored;
}

static bool take_merged(struct dispatcher *dispatcher, struct chunk **taken, struct error *err)
{
    if (!dispatcher->watermark || !dispatcher->merge.reorder.runs.count ||
        merge_next_time(&dispatcher->merge) > dispatcher->watermark)
        return true;
    struct chunk *chunk = chunk_new(&dispatcher->store);
    bool filled =
        merge_fill(&dispatcher->merge, dispatcher->recording->events, dispatcher->watermark, chunk, err);
    if (filled && chunk->size)
        *taken = chunk;
    else
        chunk_free(&dispatcher->store, chunk);
    return filled;
}

/* What a worker does next, outside the lock. With neither a chunk nor a block, the input has ended. */
struct errand {
    struct chunk *chunk;
    struct batch batch;
    bool needs_reload;
    struct readahead_block *block;
};

static bool find_errand(struct dispatcher *dispatcher, struct errand *errand, struct error *err)
{
    while (!dispatcher->failed) {
        if (dispatcher->next_ready < dispatcher->ready.count)
            errand->chunk = dispatcher->ready.items[dispatcher->next_ready++];
        else if (dispatcher->merging && !take_merged(dispatcher, &errand->chunk, err))
            return false;
        if (errand->chunk || dispatcher->splitter.finished ||
            (errand->block = splitter_claim_block(&dispatcher->splitter)))
            break;
        if (!read_more(dispatcher, err))
            return false;
    }
    return true;
}

/* Hands in the last errand, which went as `fine` says, and takes the next. */
static bool exchange_errand(struct dispatcher *dispatcher, struct worker *worker, struct errand *errand,
                            bool fine, struct error *err)
{
    WITH_BUSY_LOCK(&dispatcher->lock);
    chunk_free(&dispatcher->store, errand->chunk);
    if (errand->block)
        errand->block->arrived = true;
    *errand = (struct errand){0};
    dispatcher->in_hand.items[worker->index] = UINT64_MAX;
    fine = fine && (worker->pipeline->failed || find_errand(dispatcher, errand, err));
    dispatcher->failed |= !fine;
    struct chunk *chunk = errand->chunk;
    if (chunk) {
        dispatcher->in_hand.items[worker->index] = chunk->first_time;
        errand->needs_reload = chunk_reclaim(&dispatcher->store, chunk);
        errand->batch = chunk_batch(chunk, dispatcher->recording->events);
        errand->batch.sequence = dispatcher->sequence++;
        errand->batch.by_position = dispatcher->splitter.by_position;
        if (errand->batch.by_position)
            errand->batch.position = chunk->position;
    }
    return fine;
}

static bool feed(struct source *source, struct worker *worker, struct error *err)
{
    struct dispatcher *dispatcher = container_of(source, struct dispatcher, source);
    struct errand errand = {0};
    bool fine = true;
    while ((fine = exchange_errand(dispatcher, worker, &errand, fine, err)) &&
           (errand.chunk || errand.block)) {
        if (errand.block)
            readahead_fill(errand.block);
        else
            fine = (!errand.needs_reload || chunk_reload(errand.chunk, err)) &&
                   worker_take_batch(worker, &errand.batch, err);
    }
    return fine;
}

bool dispatch_run(struct recording *recording, struct pipeline *pipeline, bool ordered, struct error *err)
{
    struct dispatcher dispatcher = {.source.feed = feed, .recording = recording};
    chunk_store_open(&dispatcher.store);
    dispatcher.store.in_use = 3 * (size_t)pipeline->jobs;
    splitter_open(&dispatcher.splitter, recording, &dispatcher.store, pipeline->jobs);
    dispatcher.splitter.follows_spans = pipeline_wants_spans(pipeline);
    /* Without timestamps, the file's order is the only one there is. */
    dispatcher.merging = ordered && !dispatcher.splitter.by_position;
    dispatcher.merge =
        (struct merge){.store = &dispatcher.store, .record_types = pipeline->consumer->record_types};
    /* A wait reaches back from its sample's time. */
    dispatcher.merge.filter = pipeline->consumer->wants_waits ? NULL : pipeline->filter;
    while (dispatcher.in_hand.count < pipeline->jobs)
        vector_push(&dispatcher.in_hand, UINT64_MAX);

    pipeline->source = &dispatcher.source;
    bool done = pipeline_run(pipeline, err);
    pipeline->source = NULL;

    while (dispatcher.next_ready < dispatcher.ready.count)
        chunk_free(&dispatcher.store, dispatcher.ready.items[dispatcher.next_ready++]);
    vector_each (chunk, &dispatcher.waiting)
        chunk_free(&dispatcher.store, *chunk);
    vector_free(&dispatcher.waiting);
    vector_free(&dispatcher.ready);
    vector_free(&dispatcher.in_hand);
    merge_free(&dispatcher.merge);
    splitter_close(&dispatcher.splitter);
    chunk_store_close(&dispatcher.store);
    return done;
}
