#include "profile/profile.h"

/* A large table's slot is a cache miss away, so stacks wait here while theirs are fetched. */
#define BACKLOG_STACKS 32

struct profile_backlog {
    struct {
        uint64_t hash;
        struct counts counts;
        uint32_t start, length;
    } stacks[BACKLOG_STACKS];
    size_t count;
    uint32_t used;
    uint32_t words[2 * (STACK_MAX_FRAMES + 2)];
};

void counts_add_at(counts_vector *by_event, uint32_t event, struct counts more)
{
    while (by_event->count <= event)
        vector_push(by_event, (struct counts){0});
    counts_add(&by_event->items[event], more);
}

static void flush_backlog(struct profile_shard *shard)
{
    struct profile_backlog *backlog = shard->backlog;
    for (size_t i = 0; i < backlog->count; i++) {
        backlog->stacks[i].hash = table_hash(backlog->words + backlog->stacks[i].start,
                                             backlog->stacks[i].length * sizeof(uint32_t));
        table_prefetch(&shard->stacks, backlog->stacks[i].hash);
    }
    for (size_t i = 0; i < backlog->count; i++)
        table_prefetch_entry(&shard->stacks, backlog->stacks[i].hash);
    for (size_t i = 0; i < backlog->count; i++) {
        const uint32_t *key = backlog->words + backlog->stacks[i].start;
        size_t size = backlog->stacks[i].length * sizeof *key;
        counts_add(table_intern_hashed(&shard->stacks, key, size, backlog->stacks[i].hash, NULL),
                   backlog->stacks[i].counts);
    }
    backlog->count = backlog->used = 0;
}

uint32_t profile_add_context(struct profile_shard *shard, const struct context *context)
{
    return table_index(table_intern(&shard->contexts, context, sizeof *context, NULL));
}

/* Without stacks, a frame is usually counted where it was counted last, and no hashing is needed. */
static inline void count_leaf(struct profile_shard *shard, uint32_t context, uint32_t leaf,
                              struct counts counts)
{
    while (unlikely(leaf >= shard->recent.count))
        vector_push(&shard->recent, (struct recent_leaf){0});
    struct recent_leaf *recent = &shard->recent.items[leaf];
    if (unlikely(!recent->counts || recent->context != context)) {
        const uint32_t key[] = {context << 1, leaf};
        *recent = (struct recent_leaf){table_intern(&shard->stacks, key, sizeof key, NULL), context};
    }
    counts_add(recent->counts, counts);
}

/* Counts the key that was just put after the others. */
static inline void add_to_backlog(struct profile_shard *shard, uint32_t length, struct counts counts)
{
    struct profile_backlog *backlog = shard->backlog;
    backlog->stacks[backlog->count++] = (__typeof__(backlog->stacks[0])){0, counts, backlog->used, length};
    backlog->used += length;
    if (backlog->count == BACKLOG_STACKS || backlog->used > STACK_MAX_FRAMES)
        flush_backlog(shard);
}

/* The key is the context and a bit for truncation, the leaf, and the stack. */
static void count_stack(struct profile_shard *shard, uint32_t context, uint32_t leaf,
                        const struct stack *stack, struct counts counts)
{
    struct profile_backlog *backlog = shard->backlog;
    size_t depth = stack->count;
    uint32_t *key = backlog->words + backlog->used, length = (uint32_t)depth + 2;
    key[0] = context << 1 | (stack->extent == STACK_TRUNCATED);
    key[1] = leaf;
    for (size_t i = 0; i < depth; i++)
        key[2 + i] = stack->frames[i].frame_id;
    add_to_backlog(shard, length, counts);
}

void profile_add_stacks(struct profile_shard *shard, const struct profile_shard *from,
                        const uint32_t *contexts, const uint32_t *frames)
{
    for (size_t index = 0; index < table_count(&from->stacks); index++) {
        struct counted_stack stack = profile_stack(from, index);
        uint32_t *key = shard->backlog->words + shard->backlog->used;
        key[0] = contexts[stack.context] << 1 | stack.truncated;
        key[1] = frames[stack.leaf];
        for (size_t i = 0; i < stack.depth; i++)
            key[2 + i] = frames[stack.frames[i]];
        add_to_backlog(shard, (uint32_t)stack.depth + 2, stack.counts);
    }
    flush_backlog(shard);
}

static uint32_t frame_at(struct locator *locator, uint64_t address)
{
    return locator_find(locator, address, locator_guess_kind(locator, address))->frame_id;
}

static void count_branches(const struct profile *profile, struct worker *worker, const struct sample *sample,
                           struct context context)
{
    struct profile_shard *shard = &profile->shards[worker->index];
    for (size_t i = 0; i < sample_branch_count(sample); i++) {
        struct sample_branch branch = sample_branch(sample, i);
        if (!branch.from && !branch.to)
            continue;
        context.from = frame_at(&worker->locator, branch.from);
        context.to = frame_at(&worker->locator, branch.to);
        if (profile->details & PROFILE_PREDICTION)
            context.prediction = branch.mispredicted ? PREDICTION_WRONG
                                 : branch.predicted  ? PREDICTION_RIGHT
                                                     : PREDICTION_UNKNOWN;
        count_leaf(shard, profile_add_context(shard, &context), context.to, (struct counts){1, 1});
    }
}

static const char *waker_of(struct model *model, const struct wait *wait)
{
    WITH_LOCK(&model->lock);
    return wall_waker_name(&model->comms, wait);
}

static struct context context_of(const struct profile *profile, struct worker *worker,
                                 const struct resolved_sample *resolved)
{
    const struct sample *sample = resolved->sample;
    unsigned details = profile->details;
    const char *host = resolved->host ? resolved->host : profile->host;
    return (struct context){
        .comm = details & PROFILE_COMM ? resolved->comm : NULL,
        .span = details & PROFILE_SPAN && resolved->span ? resolved->span->name : NULL,
        .data_source = details & PROFILE_DATA_SOURCE ? sample->data_source : 0,
        .waker = details & PROFILE_WAKER ? waker_of(worker->pipeline->model, &resolved->wait) : NULL,
        .host = details & PROFILE_HOST ? host : NULL,
        .file = details & PROFILE_FILE ? profile->file : NULL,
        .event = resolved->event->counted_as,
        .state = details & PROFILE_STATE ? (uint16_t)resolved->wait.state : 0,
        .pid = details & PROFILE_PID ? sample->identity.pid : 0,
        .tid = details & PROFILE_TID ? sample->identity.tid : 0,
        .cpu = details & PROFILE_CPU ? sample->identity.cpu : 0,
        .data = details & PROFILE_DATA_ADDRESS ? frame_at(&worker->locator, sample->address) : 0,
    };
}

/*
 * Samples come in runs from one thread. This asks without building a context, which would cost more. A wait
 * never has the last context, since it is counted as another event than its own.
 */
static inline bool has_last_context(const struct profile_shard *shard, unsigned details, const char *host,
                                    const struct resolved_sample *resolved)
{
    const struct context *last = &shard->last_context;
    const struct sample_identity *identity = &resolved->sample->identity;
    return last->event == resolved->event->index && !last->state &&
           !(details & (PROFILE_DATA_SOURCE | PROFILE_DATA_ADDRESS | PROFILE_SPAN | PROFILE_WAKER)) &&
           (!(details & PROFILE_HOST) || last->host == (resolved->host ? resolved->host : host)) &&
           (!(details & PROFILE_COMM) || last->comm == resolved->comm) &&
           (!(details & PROFILE_PID) || last->pid == identity->pid) &&
           (!(details & PROFILE_TID) || last->tid == identity->tid) &&
           (!(details & PROFILE_CPU) || last->cpu == identity->cpu);
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    const struct profile *profile = container_of(consumer, struct profile, consumer);
    struct profile_shard *shard = &profile->shards[worker->index];
    unsigned details = profile->details;
    if (unlikely(details & PROFILE_BRANCHES)) {
        count_branches(profile, worker, resolved->sample, context_of(profile, worker, resolved));
        return;
    }
    if (unlikely(!has_last_context(shard, details, profile->host, resolved))) {
        if (event_carries_waits(resolved->event))
            wall_tally_add(&shard->wall, &resolved->wait, resolved->sample->period);
        shard->last_context = context_of(profile, worker, resolved);
        shard->last_context_index = profile_add_context(shard, &shard->last_context);
    }
    struct counts counts = {resolved->count, resolved->sample->period};
    if ((details & PROFILE_STACKS) && resolved->stack->count)
        count_stack(shard, shard->last_context_index, resolved->leaf.frame_id, resolved->stack, counts);
    else
        count_leaf(shard, shard->last_context_index, resolved->leaf.frame_id, counts);
}

static void take_filtered_out(struct consumer *consumer, struct worker *worker,
                              const struct resolved_sample *resolved)
{
    const struct profile *profile = container_of(consumer, struct profile, consumer);
    /* Idle threads can add any amount of wall time, so its shares are of what the filters keep. */
    if (resolved->event->wall)
        return;
    uint64_t branches = sample_branch_count(resolved->sample);
    struct counts counts = profile->details & PROFILE_BRANCHES
                               ? (struct counts){branches, branches}
                               : (struct counts){resolved->count, resolved->sample->period};
    counts_add_at(&profile->shards[worker->index].filtered_out, resolved->event->index, counts);
}

static bool finish_batch(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                         struct error *err)
{
    (void)batch;
    (void)err;
    const struct profile *profile = container_of(consumer, struct profile, consumer);
    flush_backlog(&profile->shards[worker->index]);
    /* One object's names can take longer to load than all else, so start while other workers still count. */
    struct object *object = profile->shard_count > 1 && !worker->pipeline->filter
                                ? frames_take_new_object(profile->model->frames)
                                : NULL;
    if (object)
        object_prepare(object, profile->wants_sources);
    return true;
}

void profile_open(struct profile *profile, struct model *model, unsigned details, bool wants_sources,
                  unsigned jobs)
{
    *profile = (struct profile){
        .consumer = {.wants_stacks = details & PROFILE_STACKS,
                     .wants_spans = details & PROFILE_SPAN,
                     .wants_waits = !(details & PROFILE_BRANCHES),
                     .sample = take_sample,
                     .filtered_out = take_filtered_out,
                     .batch_done = finish_batch},
        .details = details,
        .wants_sources = wants_sources,
        .model = model,
        .shards = memory_aligned(jobs, sizeof *profile->shards),
        .shard_count = jobs,
    };
    for (unsigned i = 0; i < jobs; i++) {
        struct profile_shard *shard = &profile->shards[i];
        shard->stacks = TABLE_OF(struct counts);
        shard->last_context.event = UINT32_MAX;
        shard->backlog = memory_new(struct profile_backlog);
    }
}

void profile_close(struct profile *profile)
{
    for (unsigned i = 0; i < profile->shard_count; i++) {
        struct profile_shard *shard = &profile->shards[i];
        table_free(&shard->contexts);
        table_free(&shard->stacks);
        vector_free(&shard->filtered_out);
        wall_tally_free(&shard->wall);
        vector_free(&shard->recent);
        free(shard->backlog);
    }
    free(profile->shards);
}
