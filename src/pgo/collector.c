#include "pgo/collector.h"

#include "base/text.h"
#include "pgo/halves.h"

/* A few samples without a stack do not cost the rest their contexts. */
#define STACKLESS_ONE_IN 100

/* A worker hands over its stacks when they reach this part of the most that a binary may have. */
#define HAND_OVER_ONE_IN 8

/* All workers' counts for one binary. */
struct collector_total {
    pthread_mutex_t lock; /* for the sum */
    struct tally_sum sum;
    struct halves halves;
};

/* One worker's counts for one binary. */
struct collector_shard {
    _Alignas(CACHE_LINE) struct tally tally;
    uint64_t samples[SAMPLE_CLASSES];
};

struct collector_worker {
    _Alignas(CACHE_LINE) struct map owners; /* for each object: its binary, or else the object itself */
    const void *recent_object, *recent_owner;
    edge_vector edges;
    u32_vector calls;
};

struct collector {
    struct branch_consumer consumer;
    struct pgo_binary *binaries;
    size_t binary_count;
    unsigned jobs;
    struct collector_shard *shards; /* by binary, and then by worker */
    struct collector_total *totals; /* by binary */
    size_t hand_over_size;
    struct collector_worker *workers;
    pthread_mutex_t lock;
    struct collector_stats *stats; /* by binary, under the lock */
    atomic_bool lacked_mappings;
};

static bool has_name(const char *path, const char *name)
{
    const char *base = text_base_name(path);
    return text_starts_with(base, name) &&
           (!base[strlen(name)] || text_equal(base + strlen(name), OBJECT_DELETED_SUFFIX));
}

/* A binary goes by the name that it was given under, and by that of the file behind any symlink. */
static bool has_same_name(const struct pgo_binary *binary, const struct object *object)
{
    return has_name(object->identity.path, text_base_name(binary->path)) ||
           has_name(object->identity.path, binary->object->name);
}

/* By build ID if the object has one. Otherwise by its path, or by a name that only one binary has. */
static struct pgo_binary *match(struct collector *collector, struct object *object)
{
    if (object->identity.kind != OBJECT_FILE)
        return NULL;
    struct build_id id = object_build_id(object);
    struct pgo_binary *found = NULL;
    size_t matches = 0;
    WITH_LOCK(&collector->lock);
    for (size_t i = 0; i < collector->binary_count; i++) {
        struct pgo_binary *binary = &collector->binaries[i];
        const struct object_identity *own = &binary->object->identity;
        if (id.size ? build_id_equal(&id, &own->build_id) : text_equal(object->identity.path, own->path)) {
            found = binary;
            matches = 1;
            break;
        }
        if (id.size && has_same_name(binary, object)) {
            collector->stats[i].other_build = id;
        } else if (has_same_name(binary, object)) {
            found = binary;
            matches++;
        }
    }
    if (matches != 1)
        return NULL;
    collector->stats[found - collector->binaries].mapped = true;
    return found;
}

static bool wants(struct branch_consumer *consumer, struct object *object)
{
    return match(container_of(consumer, struct collector, consumer), object) != NULL;
}

/* One worker's lookups in one binary. */
struct lookup {
    struct collector *collector;
    struct collector_worker *worker;
    const struct pgo_binary *binary;
    bool link_addresses;
};

static void find_owner(const struct lookup *lookup, struct object *object)
{
    struct collector_worker *worker = lookup->worker;
    void *owner = map_get(&worker->owners, (uintptr_t)object);
    if (!owner) {
        owner = match(lookup->collector, object);
        owner = owner ? owner : object;
        map_put(&worker->owners, (uintptr_t)object, owner);
    }
    worker->recent_object = object;
    worker->recent_owner = owner;
}

static inline uint32_t position_of(const struct lookup *lookup, struct code_place place)
{
    const struct code *code = &lookup->binary->code;
    if (unlikely(!place.object))
        return lookup->link_addresses ? code_position(code, place.offset) : CODE_OUTSIDE;
    if (unlikely(place.object != lookup->worker->recent_object))
        find_owner(lookup, place.object);
    return lookup->worker->recent_owner == lookup->binary ? code_position_in_file(code, place.offset)
                                                          : CODE_OUTSIDE;
}

/* Finds the calls in a stack, and returns false if it cannot be trusted to match the branches. */
static bool read_calls(const struct lookup *lookup, const struct branch_sample *sample, u32_vector *calls)
{
    if (!sample->frames.count)
        return false;
    uint32_t leaf = position_of(lookup, sample->frames.items[0]), previous = leaf;
    calls->count = 0;
    for (size_t i = 1; i < sample->frames.count; i++) {
        uint32_t frame = position_of(lookup, sample->frames.items[i]);
        uint32_t call = code_call_before(&lookup->binary->code, frame);
        if (frame != CODE_OUTSIDE && call == CODE_OUTSIDE)
            break;
        if (frame != CODE_OUTSIDE || previous != CODE_OUTSIDE)
            vector_push(calls, call);
        previous = frame;
    }
    calls->count -= calls->count && *vector_last(calls) == CODE_OUTSIDE;
    return leaf == CODE_OUTSIDE || !binary_in_prologue_or_epilogue(lookup->binary, leaf);
}

static enum sample_class count_sample(const struct lookup *lookup, const struct branch_sample *sample,
                                      struct tally *tally)
{
    if (sample->other_process || sample->other_event)
        return sample->other_process ? DROPPED_BY_FILTER : DROPPED_OTHER_EVENT;
    if (!sample->branches.count) {
        uint32_t position = position_of(lookup, sample->ip);
        if (position == CODE_OUTSIDE)
            return DROPPED_OUTSIDE;
        slice_ring_seek(&tally->slices, sample->moment);
        tally_address(tally, position, sample->count);
        return COUNTED_BY_ADDRESS;
    }
    edge_vector *edges = &lookup->worker->edges;
    edges->count = 0;
    vector_reserve(edges, sample->branches.count);
    vector_each (branch, &sample->branches) {
        struct edge edge = {position_of(lookup, branch->from), position_of(lookup, branch->to),
                            branch->mispredicted};
        edges->items[edges->count] = edge;
        edges->count += edge.from != CODE_OUTSIDE || edge.to != CODE_OUTSIDE;
    }
    if (!edges->count)
        return DROPPED_OUTSIDE;
    if (sample->has_stack && !read_calls(lookup, sample, &lookup->worker->calls))
        return DROPPED_BAD_STACK;
    slice_ring_seek(&tally->slices, sample->moment);
    if (sample->has_stack && lookup->collector->consumer.needs_whole_stacks) {
        tally_in_stacks(tally, &lookup->binary->code, &lookup->worker->calls, edges, sample->count);
        return COUNTED_WITH_STACK;
    }
    tally_branches(tally, &lookup->binary->code, edges, sample->count);
    return COUNTED_BY_BRANCHES;
}

static void hand_over(struct collector_total *total, struct tally *tally)
{
    WITH_LOCK(&total->lock);
    tally_sum_take(&total->sum, tally);
}

static void take(struct branch_consumer *consumer, unsigned worker, const struct branch_sample *sample)
{
    struct collector *collector = container_of(consumer, struct collector, consumer);
    if (sample->link_addresses && !collector->lacked_mappings)
        collector->lacked_mappings = true;
    for (size_t i = 0; i < collector->binary_count; i++) {
        struct lookup lookup = {collector, &collector->workers[worker], &collector->binaries[i],
                                sample->link_addresses && collector->binary_count == 1};
        struct collector_shard *shard = &collector->shards[i * collector->jobs + worker];
        uint64_t *samples = &shard->samples[count_sample(&lookup, sample, &shard->tally)];
        *samples = saturating_add(*samples, sample->count);
        if (shard->tally.stacks.count && tally_size(&shard->tally) > collector->hand_over_size)
            hand_over(&collector->totals[i], &shard->tally);
    }
}

void collector_add_pair(struct branch_consumer *consumer, enum counter_kind kind, uint64_t from, uint64_t to,
                        uint64_t count)
{
    struct collector *collector = container_of(consumer, struct collector, consumer);
    const struct code *code = &collector->binaries->code;
    struct edge edge = {code_position_in_file(code, from), code_position_in_file(code, to)};
    if (edge.from != CODE_OUTSIDE || edge.to != CODE_OUTSIDE)
        tally_pair(&collector->shards->tally, code, kind, edge, count);
}

void collector_add_samples(struct branch_consumer *consumer, uint64_t count)
{
    uint64_t *samples =
        &container_of(consumer, struct collector, consumer)->shards->samples[COUNTED_BY_BRANCHES];
    *samples = saturating_add(*samples, count);
}

struct branch_consumer *collector_new(struct pgo_binary *binaries, size_t count, unsigned jobs,
                                      size_t max_size)
{
    struct collector *collector = memory_new(struct collector);
    *collector = (struct collector){{.wants = wants, .take = take}, binaries, count, jobs};
    collector->shards = memory_aligned(count * jobs, sizeof *collector->shards);
    collector->workers = memory_aligned(jobs, sizeof *collector->workers);
    collector->stats = memory_zeroed(count, sizeof *collector->stats);
    collector->totals = memory_zeroed(count, sizeof *collector->totals);
    for (size_t i = 0; i < count; i++)
        collector->totals[i].sum = TALLY_SUM_EMPTY(max_size);
    collector->hand_over_size = max_size / HAND_OVER_ONE_IN;
    return &collector->consumer;
}

static void gather_slices(struct collector *collector, size_t index)
{
    AUTO_VECTOR VECTOR(struct slice_ring *) rings = {0};
    for (unsigned worker = 0; worker < collector->jobs; worker++)
        vector_push(&rings, &collector->shards[index * collector->jobs + worker].tally.slices);
    halves_add_input(&collector->totals[index].halves, rings.items, rings.count);
}

void collector_end_input(struct branch_consumer *consumer)
{
    struct collector *collector = container_of(consumer, struct collector, consumer);
    for (size_t i = 0; i < collector->binary_count; i++)
        gather_slices(collector, i);
    for (struct collector_worker *worker = collector->workers; worker < collector->workers + collector->jobs;
         worker++) {
        map_free(&worker->owners);
        vector_free(&worker->edges);
        vector_free(&worker->calls);
        worker->recent_object = NULL;
    }
}

void collector_free(struct branch_consumer *consumer)
{
    struct collector *collector = container_of(consumer, struct collector, consumer);
    for (size_t i = 0; i < collector->binary_count; i++) {
        tally_free(&collector->totals[i].sum.tally);
        halves_free(&collector->totals[i].halves);
    }
    free(collector->totals);
    for (size_t i = 0; i < collector->binary_count * collector->jobs; i++)
        tally_free(&collector->shards[i].tally);
    free(collector->shards);
    free(collector->workers);
    free(collector->stats);
    free(collector);
}

struct collector_stats collector_sum(struct branch_consumer *consumer, size_t index,
                                     const struct pgo_options *options, struct pgo_counts *counts)
{
    const struct collector *collector = container_of(consumer, struct collector, consumer);
    struct pgo_binary *binary = &collector->binaries[index];
    struct collector_total *total = &collector->totals[index];
    struct collector_shard *shards = &collector->shards[index * collector->jobs];
    struct collector_stats stats = collector->stats[index];
    stats.lacked_mappings = collector->lacked_mappings;
    for (size_t class = 0; class < SAMPLE_CLASSES; class ++) {
        for (unsigned worker = 0; worker < collector->jobs; worker++)
            stats.samples[class] = saturating_add(stats.samples[class], shards[worker].samples[class]);
        stats.total = saturating_add(stats.total, stats.samples[class]);
    }
    uint64_t with_stack = stats.samples[COUNTED_WITH_STACK], stackless = stats.samples[COUNTED_BY_BRANCHES];
    counts->has_contexts = with_stack && stackless <= with_stack / STACKLESS_ONE_IN;
    stats.best = stackless ? COUNTED_BY_BRANCHES : COUNTED_BY_ADDRESS;
    if (counts->has_contexts)
        stats.best = COUNTED_WITH_STACK;
    stats.used = saturating_add(stats.samples[stats.best], counts->has_contexts ? 0 : with_stack);

    stats.has_overlap =
        halves_overlap(&total->halves, binary, stats.best == COUNTED_BY_ADDRESS, &stats.overlap);

    for (unsigned worker = 0; worker < collector->jobs; worker++)
        hand_over(total, &shards[worker].tally);
    stats.depth = counts->has_contexts ? total->sum.depth : TALLY_WHOLE_STACKS;
    counts_add_tally(counts, binary, &total->sum.tally, options);
    tally_clear(&total->sum.tally);
    if (stats.best != COUNTED_BY_ADDRESS)
        counts->addresses.count = 0;
    return stats;
}
