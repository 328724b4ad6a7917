#include "perfdata/read/dispatch.h"

#include "perfdata/read/interleave.h"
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
    struct interleaver interleaver; /* takes the place of those two when merging */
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
    uint64_t horizon = interleaver_first_time(&dispatcher->interleaver);
    horizon = MIN(horizon, dispatcher->watermark);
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
        if (dispatcher->merging)
            interleaver_add(&dispatcher->interleaver, *chunk);
        else
            vector_push(&dispatcher->waiting, *chunk);
    }
    bool any_made = splitter->made.count;
    uint64_t last_time = any_made ? (*vector_last(&splitter->made))->last_time : 0;
    splitter->made.count = 0;
    /* Records that came later than their round promised are behind the watermark already. */
    uint64_t due = dispatcher->merging ? interleaver_first_time(&dispatcher->interleaver) : last_time;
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

/* What a worker does next, outside the lock. With none of the three, the input has ended. */
struct work_item {
    struct chunk *chunk;
    struct interleaved cut;
    struct chunk *block; /* to read ahead */

    const struct events *events;
    uint64_t sequence;
    bool needs_reload;
};

static bool has_records(const struct work_item *work)
{
    return work->chunk || work->cut.slices.count;
}

static bool find_work(struct dispatcher *dispatcher, struct work_item *work, struct error *err)
{
    struct splitter *splitter = &dispatcher->splitter;
    while (!dispatcher->failed) {
        if (dispatcher->next_ready < dispatcher->ready.count)
            work->chunk = dispatcher->ready.items[dispatcher->next_ready++];
        else if (dispatcher->merging && dispatcher->watermark &&
                 !interleaver_cut(&dispatcher->interleaver, dispatcher->recording->events,
                                  dispatcher->watermark, &work->cut, err))
            return false;
        if (has_records(work) || splitter->finished)
            break;
        work->block = splitter->copying ? NULL : readahead_claim(&splitter->readahead);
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
    interleaver_release(&dispatcher->interleaver, &work->cut);
    if (work->block)
        work->block->arrived = true;
    work->chunk = work->block = NULL;
    uint64_t *in_hand = &dispatcher->in_hand.items[worker->index];
    *in_hand = UINT64_MAX;
    fine = fine && (worker->pipeline->failed || find_work(dispatcher, work, err));
    dispatcher->failed |= !fine;
    work->events = dispatcher->recording->events;
    if (has_records(work)) {
        *in_hand = work->chunk ? work->chunk->first_time : interleaved_first_time(&work->cut);
        work->needs_reload = work->chunk && chunk_reclaim(&dispatcher->store, work->chunk);
        work->sequence = dispatcher->sequence++;
    }
    return fine;
}

static void read_ahead(const struct dispatcher *dispatcher, const struct work_item *work)
{
    struct chunk *block = work->block;
    readahead_fill(block, work->events);
    /* If this fails, it is done again when the chunk's place is certain. */
    if (dispatcher->merging)
        (void)interleaver_index(&dispatcher->interleaver, block,
                                (struct batch){block->scan.records, work->events, .file = block->origin.file},
                                &(struct error){0});
}

static bool take_records(const struct dispatcher *dispatcher, struct worker *worker, struct work_item *work,
                         struct error *err)
{
    if (work->needs_reload && !chunk_reload(work->chunk, err))
        return false;
    struct batch batch =
        work->chunk ? chunk_batch(work->chunk, work->events) : interleaved_merge(&work->cut, work->events);
    batch.sequence = work->sequence;
    batch.by_position = dispatcher->splitter.by_position;
    if (work->chunk && batch.by_position)
        batch.position = work->chunk->position;
    return worker_take_batch(worker, &batch, err);
}

static bool feed(struct source *source, struct worker *worker, struct error *err)
{
    struct dispatcher *dispatcher = container_of(source, struct dispatcher, source);
    struct work_item work = {0};
    bool fine = true;
    while ((fine = next_work(dispatcher, worker, &work, fine, err)) && (work.block || has_records(&work))) {
        if (work.block)
            read_ahead(dispatcher, &work);
        else
            fine = take_records(dispatcher, worker, &work, err);
    }
    interleaved_free(&work.cut);
    return fine;
}

bool dispatch_run(struct recording *recording, struct pipeline *pipeline, bool ordered, struct error *err)
{
    struct dispatcher dispatcher = {.source.feed = feed, .recording = recording};
    dispatcher.interleaver = (struct interleaver){&dispatcher.store, pipeline};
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
    interleaver_close(&dispatcher.interleaver);
    splitter_close(&dispatcher.splitter);
    chunk_store_close(&dispatcher.store);
    return done;
}
