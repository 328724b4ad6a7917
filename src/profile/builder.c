#include "profile/builder.h"

#include "pipeline/cuts.h"

/* The location of a frame is its number plus one. */
#define TRUNCATED_LOCATION 0

/* Those that depend on nothing but a sample's thread, CPU and frames. */
#define DETAILS_OF_A_RUN                                                                         \
    (PROFILE_STACKS | PROFILE_INLINES | PROFILE_COMM | PROFILE_PID | PROFILE_TID | PROFILE_CPU | \
     PROFILE_STATE | PROFILE_HOST | PROFILE_FILE)

struct recent_leaf {
    struct counts counts; /* that the shard has yet to get */
    uint32_t labels;      /* or NO_ID */
};

struct builder_worker {
    _Alignas(CACHE_LINE) struct profile_shard *shard;
    struct labeller labeller;
    struct moments_part *moments;      /* usually NULL */
    VECTOR(struct recent_leaf) recent; /* by location */
    counts_vector filtered_out;
    struct wall_tally wall;
    struct weight_sizes sizes;
    struct clock_meter clock_meter;
    struct cut_tally cuts;
    struct map too_deep; /* the events, by index, with a callchain beyond the kernel's usual limit */
};

static void flush_leaf(struct builder_worker *own, uint32_t leaf)
{
    const struct recent_leaf *recent = &own->recent.items[leaf];
    if (recent->labels == NO_ID)
        return;
    struct profile_sample *sample = profile_begin_sample(own->shard, 0);
    *sample = (struct profile_sample){recent->counts, recent->labels, leaf};
    profile_end_sample(own->shard, sample);
}

static __attribute__((noinline)) void relabel_leaf(struct builder_worker *own, uint32_t labels, uint32_t leaf)
{
    while (leaf >= own->recent.count)
        vector_push(&own->recent, (struct recent_leaf){.labels = NO_ID});
    flush_leaf(own, leaf);
    own->recent.items[leaf] = (struct recent_leaf){.labels = labels};
}

/* Without stacks, a location usually has the labels that it had last, and no hashing is needed. */
static inline void count_leaf(struct builder_worker *own, uint32_t labels, uint32_t leaf,
                              struct counts counts)
{
    if (unlikely(leaf >= own->recent.count || own->recent.items[leaf].labels != labels))
        relabel_leaf(own, labels, leaf);
    counts_add(&own->recent.items[leaf].counts, counts);
}

static void finish_worker(struct consumer *consumer, struct worker *worker)
{
    struct builder_worker *own =
        &container_of(consumer, struct profile_builder, consumer)->workers[worker->index];
    for (uint32_t leaf = 0; leaf < own->recent.count; leaf++)
        flush_leaf(own, leaf);
    vector_free(&own->recent);
    profile_shard_flush(own->shard);
}

/* Whether its stacks are the kernel's callchains alone, and those at the usual limit are taken to be cut. */
static bool has_unknown_limit(const struct event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    return attr->size && !attr->sample_max_stack && !event_copies_stacks(attr) &&
           !(attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
}

/* A deeper callchain proves that the limit was another. */
static void unmark_usual_limit(struct profile *profile, const struct map *too_deep)
{
    vector_each (item, &profile->samples) {
        struct profile_sample *sample = *item;
        if (sample->depth == ABI_DEFAULT_MAX_STACK + 1 &&
            sample->stack[ABI_DEFAULT_MAX_STACK] == TRUNCATED_LOCATION &&
            map_get(too_deep, profile_labels(profile, sample->labels)->event))
            sample->depth--;
    }
}

static void count_stack(struct builder_worker *own, const struct resolved_sample *resolved,
                        struct counts counts)
{
    const struct stack *stack = resolved->stack;
    size_t depth = stack->count;
    if (unlikely(depth > ABI_DEFAULT_MAX_STACK) && has_unknown_limit(resolved->event))
        map_put(&own->too_deep, resolved->event->index, own);
    if (likely(counts.samples))
        cut_tally_add(&own->cuts, stack, counts.samples);
    struct profile_sample *sample = profile_begin_sample(own->shard, depth + 1);
    *sample = (struct profile_sample){counts, own->labeller.last_id, resolved->leaf.frame_id + 1,
                                      (uint32_t)depth + (stack->extent == STACK_TRUNCATED)};
    for (size_t i = 0; i < depth; i++)
        sample->stack[i] = stack->frames[i].frame_id + 1;
    sample->stack[depth] = TRUNCATED_LOCATION;
    if (unlikely(own->moments))
        sample->series = moments_add_sample(own->moments, sample, resolved);
    profile_end_sample(own->shard, sample);
}

static void count_leaf_with_moment(struct builder_worker *own, const struct resolved_sample *resolved,
                                   struct counts counts)
{
    struct profile_sample *sample = profile_begin_sample(own->shard, 0);
    *sample = (struct profile_sample){counts, own->labeller.last_id, resolved->leaf.frame_id + 1};
    sample->series = moments_add_sample(own->moments, sample, resolved);
    profile_end_sample(own->shard, sample);
}

static void count_branches(struct profile_builder *builder, struct worker *worker,
                           const struct sample *sample, struct labels labels)
{
    struct builder_worker *own = &builder->workers[worker->index];
    for (size_t i = 0; i < sample_branch_count(sample); i++) {
        struct sample_branch branch = sample_branch(sample, i);
        if (!branch.from && !branch.to)
            continue;
        labels.places[LABEL_FROM] = labeller_location(&worker->locator, branch.from);
        labels.places[LABEL_TO] = labeller_location(&worker->locator, branch.to);
        labels.prediction = PREDICTION_UNKNOWN;
        if ((builder->details & PROFILE_PREDICTION) && (branch.mispredicted || branch.predicted))
            labels.prediction = branch.mispredicted ? PREDICTION_WRONG : PREDICTION_RIGHT;
        count_leaf(own, labeller_number(&own->labeller, &labels), labels.places[LABEL_TO],
                   (struct counts){1, 1});
    }
}

static inline void count_sample(struct builder_worker *own, unsigned details,
                                const struct resolved_sample *resolved, struct counts counts)
{
    if ((details & PROFILE_STACKS) && resolved->stack->count)
        count_stack(own, resolved, counts);
    else if (unlikely(own->moments))
        count_leaf_with_moment(own, resolved, counts);
    else
        count_leaf(own, own->labeller.last_id, resolved->leaf.frame_id + 1, counts);
}

static void count_wait_by_time(struct builder_worker *own, unsigned details, const struct worker *worker,
                               const struct resolved_sample *resolved)
{
    struct wait_parts parts = labeller_split_wait(worker, resolved);
    for (struct counts counts; labeller_next_part(&own->labeller, &parts, &counts);)
        count_sample(own, details, resolved, counts);
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    struct profile_builder *builder = container_of(consumer, struct profile_builder, consumer);
    struct builder_worker *own = &builder->workers[worker->index];
    unsigned details = builder->details;
    if (unlikely(details & PROFILE_BRANCHES)) {
        count_branches(builder, worker, resolved->sample, labeller_labels(&own->labeller, worker, resolved));
        return;
    }
    struct labeller *labeller = &own->labeller;
    if (unlikely(!labeller_repeats(labeller, details, resolved))) {
        bool is_wait = event_carries_waits(resolved->event);
        if (is_wait)
            wall_tally_add(&own->wall, &resolved->wait, resolved->sample->period);
        labeller->last = labeller_labels(labeller, worker, resolved);
        labeller->last_id = labeller_number(labeller, &labeller->last);
        if (is_wait && (details & PROFILE_TIME)) {
            count_wait_by_time(own, details, worker, resolved);
            return;
        }
    }
    if (unlikely(details & PROFILE_CLOCK_RATES))
        clock_meter_add(&own->clock_meter, labelling_host(&builder->labelling, resolved), resolved);
    count_sample(own, details, resolved, (struct counts){resolved->count, resolved->sample->period});
}

static void count_run_stack(struct builder_worker *own, const struct run_sample *from)
{
    struct profile_sample *sample = profile_begin_sample(own->shard, from->depth);
    *sample =
        (struct profile_sample){{1, from->period}, own->labeller.last_id, from->frames[0] + 1, from->depth};
    for (size_t i = 0, depth = from->depth; i < depth; i++)
        sample->stack[i] = from->frames[i] + 1;
    own->cuts.stacks++;
    profile_end_sample(own->shard, sample);
}

static void take_run(struct consumer *consumer, struct worker *worker, const struct run_sample *samples,
                     size_t count)
{
    struct builder_worker *own =
        &container_of(consumer, struct profile_builder, consumer)->workers[worker->index];
    for (const struct run_sample *sample = samples; sample < samples + count; sample++) {
        if (sample->depth)
            count_run_stack(own, sample);
        else
            count_leaf(own, own->labeller.last_id, sample->frames[0] + 1, (struct counts){1, sample->period});
    }
}

static void take_filtered_out(struct consumer *consumer, struct worker *worker,
                              const struct resolved_sample *resolved)
{
    const struct profile_builder *builder = container_of(consumer, struct profile_builder, consumer);
    /* Idle threads can add any amount of wall time, so its shares are of what the filters keep. */
    if (resolved->event->wall)
        return;
    if (builder->details & PROFILE_CLOCK_RATES)
        clock_meter_add(&builder->workers[worker->index].clock_meter,
                        labelling_host(&builder->labelling, resolved), resolved);
    uint64_t branches = sample_branch_count(resolved->sample);
    struct counts counts = builder->details & PROFILE_BRANCHES
                               ? (struct counts){branches, branches}
                               : (struct counts){resolved->count, resolved->sample->period};
    counts_add_at(&builder->workers[worker->index].filtered_out, resolved->event->index, counts);
}

typedef void sample_taker(struct consumer *consumer, struct worker *worker,
                          const struct resolved_sample *resolved);

static void pass_by_fields(sample_taker *take, struct consumer *consumer, struct worker *worker,
                           const struct resolved_sample *resolved)
{
    const struct profile_builder *builder = container_of(consumer, struct profile_builder, consumer);
    struct sample sample = *resolved->sample;
    struct resolved_sample weighed = *resolved;
    weighed.sample = &sample;
    if (event_fields_take(builder->labelling.fields, resolved, &sample.period))
        take(consumer, worker, &weighed);
}

static void take_weighed_sample(struct consumer *consumer, struct worker *worker,
                                const struct resolved_sample *resolved)
{
    struct profile_builder *builder = container_of(consumer, struct profile_builder, consumer);
    double weight = (double)resolved->sample->period;
    if (builder->details & PROFILE_WEIGHT)
        weight_sizes_add(&builder->workers[worker->index].sizes,
                         (struct weight_sizes){weight * weight, weight});
    take_sample(consumer, worker, resolved);
}

static void take_sample_by_fields(struct consumer *consumer, struct worker *worker,
                                  const struct resolved_sample *resolved)
{
    pass_by_fields(take_weighed_sample, consumer, worker, resolved);
}

static void take_filtered_out_by_fields(struct consumer *consumer, struct worker *worker,
                                        const struct resolved_sample *resolved)
{
    pass_by_fields(take_filtered_out, consumer, worker, resolved);
}

static bool needs_sources(const struct profile_builder *builder)
{
    return builder->details & (PROFILE_INLINES | PROFILE_LINES);
}

/* One object's names can take longer to load than all else, so start while other workers still count. */
static void prepare_object(const struct profile_builder *builder, struct worker *worker)
{
    if (builder->profile->jobs == 1 || worker->pipeline->filter)
        return;
    struct object *object = frames_take_new_object(worker->pipeline->model->frames);
    if (object)
        object_prepare(object, needs_sources(builder));
}

static bool finish_batch(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                         struct error *err)
{
    (void)batch;
    (void)err;
    const struct profile_builder *builder = container_of(consumer, struct profile_builder, consumer);
    clock_meter_forget_threads(&builder->workers[worker->index].clock_meter);
    prepare_object(builder, worker);
    return true;
}

static enum granularity granularity_of(unsigned details)
{
    if (details & PROFILE_LINES)
        return GRANULARITY_ADDRESS;
    return details & PROFILE_INLINES ? GRANULARITY_INLINED_CALL : GRANULARITY_SYMBOL;
}

void builder_open(struct profile_builder *builder, struct profile *profile, unsigned details)
{
    bool has_fields = details & (PROFILE_FIELDS | PROFILE_WEIGHT);
    *builder = (struct profile_builder){
        .consumer = {.wants_stacks = details & PROFILE_STACKS,
                     .wants_spans = details & PROFILE_SPAN,
                     .wants_waits = !(details & PROFILE_BRANCHES),
                     .granularity = granularity_of(details),
                     .sample = has_fields ? take_sample_by_fields : take_sample,
                     .run = details & ~DETAILS_OF_A_RUN ? NULL : take_run,
                     .filtered_out = has_fields ? take_filtered_out_by_fields : take_filtered_out,
                     .batch_done = finish_batch,
                     .worker_done = finish_worker},
        .labelling = {profile, details},
        .profile = profile,
        .details = details,
        .workers = memory_aligned(profile->jobs, sizeof *builder->workers),
    };
    for (unsigned i = 0; i < profile->jobs; i++)
        builder->workers[i] = (struct builder_worker){&profile->shards[i], labeller_of(&builder->labelling)};
    profile_add_flat(profile, (struct function){PROFILE_TRUNCATED, PROFILE_TRUNCATED});
}

static void take_synthetic(struct consumer *consumer, struct worker *worker,
                           const struct resolved_sample *resolved, const struct synthetic *synthetic)
{
    const struct profile_builder *builder = container_of(consumer, struct profile_builder, consumer);
    moments_add_synthetic(builder->workers[worker->index].moments, resolved, synthetic);
}

void builder_keep_moments(struct profile_builder *builder, struct moments *moments)
{
    const struct labelling *labelling = &builder->labelling;
    const char *host = builder->details & PROFILE_HOST ? labelling->host : NULL;
    builder->consumer.synthetic = take_synthetic;
    builder->consumer.run = NULL;
    for (unsigned i = 0; i < builder->profile->jobs; i++)
        builder->workers[i].moments = moments_add_part(moments, labelling->buckets.origin, host);
}

struct function builder_function(const struct frame *frame, const struct symbol *symbol, const char *inlined)
{
    const struct object *object = frame->key.object;
    bool is_high = object->identity.kind == OBJECT_PLAIN && frame->key.offset >> 63;
    struct function function = {inlined, object->name, .in_kernel = object_is_kernel(object) || is_high,
                                .inlined = inlined || (frame->key.flags & FRAME_INLINED)};
    if (inlined)
        return function;
    function.name = symbol ? symbol->name : NULL;
    if (!function.name) {
        function.address = frame->key.offset;
    } else if (symbol->definition) {
        function.object = language_object_path(LANGUAGE_JAVASCRIPT);
        function.address = symbol->definition;
    } else if (!function.inlined) {
        function.address = symbol->start;
        function.binary = object->index + 1;
        function.range_only = symbol->range_only;
    }
    return function;
}

/* `known` has the function of each symbol, by the symbol's and the object's address. */
static uint32_t add_own_function(struct profile *profile, struct frame *frame, struct table *known)
{
    const struct symbol *symbol = frame_symbol(frame);
    if (!symbol || frame->key.given)
        return profile_add_function(profile, builder_function(frame, symbol, NULL));
    const void *key[] = {symbol, frame->key.object};
    bool added;
    uint32_t *id = table_intern(known, (const void *)key, sizeof key, &added);
    if (added)
        *id = profile_add_function(profile, builder_function(frame, symbol, NULL));
    return *id;
}

static void add_location(const struct profile_builder *builder, struct frame *frame, struct table *known)
{
    struct profile *profile = builder->profile;
    const struct symbol *symbol = frame_symbol(frame);
    struct location location = {frame->key.object,
                                frame->key.offset,
                                frame_into_symbol(frame),
                                symbol ? symbol->end - symbol->start : 0,
                                add_own_function(profile, frame, known),
                                (uint32_t)profile->calls.count,
                                .is_return = frame->key.flags & FRAME_RETURN};
    const struct source_chain *source = needs_sources(builder) ? frame_source(frame) : NULL;
    bool with_inlines = builder->details & PROFILE_INLINES;
    uint32_t count = with_inlines || !(frame->key.flags & FRAME_INLINED);
    if (with_inlines && source)
        count = source->count;
    for (uint32_t i = 0; i < count; i++) {
        struct source_place place = source ? source->places[i] : (struct source_place){0};
        struct call call = {.function = location.function};
        if (builder->details & PROFILE_LINES)
            call = (struct call){profile_string(profile, place.file), place.line, location.function};
        if (place.function && i + 1 < count)
            call.function = profile_add_function(profile, builder_function(frame, symbol, place.function));
        vector_push(&profile->calls, call);
    }
    profile_add_location(profile, location);
}

void builder_close(struct profile_builder *builder, const struct frames *frames)
{
    struct profile *profile = builder->profile;
    CLEANUP(map_free) struct map too_deep = {0};
    CLEANUP(cut_tally_free) struct cut_tally cuts = {0};
    struct clock_meter clock_meter = {0};
    for (struct builder_worker *own = builder->workers; own < builder->workers + profile->jobs; own++) {
        map_each (slot, &own->too_deep)
            map_put(&too_deep, slot->key, profile);
        map_free(&own->too_deep);
        cut_tally_merge(&cuts, &own->cuts);
        cut_tally_free(&own->cuts);
        clock_meter_merge(&clock_meter, &own->clock_meter);
        for (size_t event = 0; event < own->filtered_out.count; event++)
            counts_add_at(&profile->filtered_out, event, own->filtered_out.items[event]);
        wall_tally_merge(&profile->wall, &own->wall);
        weight_sizes_add(&profile->sizes, own->sizes);
        labeller_free(&own->labeller);
        vector_free(&own->filtered_out);
        wall_tally_free(&own->wall);
    }
    free(builder->workers);
    clock_meter_finish(&clock_meter, &profile->clock_rates);
    vector_each (rate, &profile->clock_rates)
        rate->host = profile_string(profile, rate->host);
    if (!frames)
        return;
    profile_finish(profile);
    if (too_deep.count)
        unmark_usual_limit(profile, &too_deep);
    frames_name_all(frames, needs_sources(builder), profile->jobs);
    CLEANUP(table_free) struct table known = TABLE_OF(uint32_t);
    for (uint32_t id = 0; id < frames_count(frames); id++)
        add_location(builder, frames_at(frames, id), &known);
    AUTO_FREE char *cuts_text = cut_tally_describe(&cuts, frames);
    profile->cuts = profile_string(profile, cuts_text);
}
