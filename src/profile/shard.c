#include "profile/shard.h"

#include "base/table.h"
#include "base/thread.h"

#define RECENT_SLOTS 4096
#define MIN_BACKLOG (128 * KIB)
#define BACKLOG_PER_PART (4 * KIB)
#define PARTS_PER_THREAD 8
#define MAX_PARTS 256
#define FETCH_AHEAD 12
#define MAX_FETCH 512

struct waiting_sample {
    uint64_t hash;
    uint32_t place, size; /* in the backlog */
};

struct set_slot {
    uint64_t hash;
    struct profile_sample *sample; /* NULL in a free slot */
};

struct set_part {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct set_slot *slots;
    size_t slot_count, count;
};

struct sample_set {
    struct set_part *parts;
    size_t part_count, max_backlog;
};

struct sample_set *sample_set_new(unsigned threads)
{
    struct sample_set *set = memory_new(struct sample_set);
    set->part_count = threads == 1 ? 1 : MIN((size_t)threads * PARTS_PER_THREAD, MAX_PARTS);
    set->parts = memory_aligned(set->part_count, sizeof *set->parts);
    set->max_backlog = MAX(MIN_BACKLOG, set->part_count * BACKLOG_PER_PART);
    return set;
}

void sample_set_forget(struct sample_set *set)
{
    for (struct set_part *part = set->parts; part < set->parts + set->part_count; part++) {
        free(part->slots);
        *part = (struct set_part){0};
    }
}

void sample_set_free(struct sample_set *set)
{
    if (!set)
        return;
    sample_set_forget(set);
    free(set->parts);
    free(set);
}

static size_t part_of(const struct sample_set *set, uint64_t hash)
{
    return (hash >> 32) * set->part_count >> 32;
}

static struct set_slot *home_of(const struct set_part *part, uint64_t hash)
{
    return &part->slots[hash & (part->slot_count - 1)];
}

static struct set_slot *slot_after(const struct set_part *part, struct set_slot *slot)
{
    return slot + 1 == part->slots + part->slot_count ? part->slots : slot + 1;
}

static void make_room(struct set_part *part, size_t more)
{
    size_t needed = part->count + more, old_count = part->slot_count;
    if (needed + needed / 3 < old_count)
        return;
    AUTO_FREE struct set_slot *old = part->slots;
    for (part->slot_count = MAX(2 * old_count, 16); part->slot_count <= needed + needed / 3;)
        part->slot_count *= 2;
    part->slots = memory_large_zeroed(part->slot_count * sizeof *old);
    for (size_t i = 0; i < old_count; i++) {
        if (!old[i].sample)
            continue;
        struct set_slot *slot = home_of(part, old[i].hash);
        while (slot->sample)
            slot = slot_after(part, slot);
        *slot = old[i];
    }
}

static struct profile_sample *waiting_at(const struct profile_shard *shard, size_t place)
{
    return (void *)(shard->backlog.data + place);
}

/* The first slot from `slot` on that is free or has the hash. */
static struct set_slot *probe(const struct set_part *part, struct set_slot *slot, uint64_t hash)
{
    while (slot->sample && slot->hash != hash)
        slot = slot_after(part, slot);
    return slot;
}

static void add_to_part(struct profile_shard *shard, struct set_part *part, struct waiting_sample waiting)
{
    const struct profile_sample *sample = waiting_at(shard, waiting.place);
    struct set_slot *slot = probe(part, home_of(part, waiting.hash), waiting.hash);
    while (slot->sample && !profile_samples_match(slot->sample, sample))
        slot = probe(part, slot_after(part, slot), waiting.hash);
    if (slot->sample) {
        counts_add(&slot->sample->counts, sample->counts);
        return;
    }
    *slot = (struct set_slot){waiting.hash, arena_copy(&shard->arena, sample, waiting.size)};
    part->count++;
    vector_push(&shard->added, slot->sample);
}

static void fetch_twin(const struct set_part *part, struct waiting_sample waiting)
{
    const char *twin = (const char *)probe(part, home_of(part, waiting.hash), waiting.hash)->sample;
    if (!twin)
        return;
    __builtin_prefetch(twin, 1);
    for (size_t at = CACHE_LINE - (uintptr_t)twin % CACHE_LINE; at < MIN(waiting.size, MAX_FETCH);
         at += CACHE_LINE)
        __builtin_prefetch(twin + at);
}

/* A slot is a cache miss away, and its sample another, so both are fetched ahead. */
static void add_all_to_part(struct profile_shard *shard, struct set_part *part,
                            const struct waiting_sample *waiting, size_t count)
{
    WITH_BUSY_LOCK(&part->lock);
    make_room(part, count);
    for (size_t i = 0; i < count + 2 * FETCH_AHEAD; i++) {
        if (i < count)
            __builtin_prefetch(home_of(part, waiting[i].hash));
        if (i - FETCH_AHEAD < count)
            fetch_twin(part, waiting[i - FETCH_AHEAD]);
        if (i - 2 * FETCH_AHEAD < count)
            add_to_part(shard, part, waiting[i - 2 * FETCH_AHEAD]);
    }
}

void profile_shard_flush(struct profile_shard *shard)
{
    if (!shard->waiting.count)
        return;
    const struct sample_set *set = shard->set;
    size_t starts[MAX_PARTS + 1] = {0};
    vector_each (waiting, &shard->waiting)
        starts[part_of(set, waiting->hash)]++;
    for (size_t part = 1; part <= set->part_count; part++)
        starts[part] += starts[part - 1];
    vector_reserve(&shard->by_part, shard->waiting.count);
    for (size_t i = shard->waiting.count; i--;)
        shard->by_part.items[--starts[part_of(set, shard->waiting.items[i].hash)]] = shard->waiting.items[i];

    /* Each shard starts at another part. */
    for (size_t i = 0; i < set->part_count; i++) {
        size_t part = (i + (size_t)shard->index * PARTS_PER_THREAD) % set->part_count;
        if (starts[part] < starts[part + 1])
            add_all_to_part(shard, &set->parts[part], shard->by_part.items + starts[part],
                            starts[part + 1] - starts[part]);
    }
    shard->backlog.size = shard->waiting.count = 0;
    memset(shard->recent, 0, RECENT_SLOTS * sizeof *shard->recent);
}

void profile_end_sample(struct profile_shard *shard, const struct profile_sample *sample)
{
    if (unlikely(!shard->recent))
        shard->recent = memory_zeroed(RECENT_SLOTS, sizeof *shard->recent);
    struct bytes key = profile_sample_key(sample);
    uint64_t hash = table_hash(key.data, key.size);
    uint32_t *recent = &shard->recent[hash % RECENT_SLOTS];
    const struct waiting_sample *twin = *recent ? &shard->waiting.items[*recent - 1] : NULL;
    if (twin && twin->hash == hash && profile_samples_match(waiting_at(shard, twin->place), sample)) {
        counts_add(&waiting_at(shard, twin->place)->counts, sample->counts);
        return;
    }
    uint32_t size = (uint32_t)profile_sample_size(sample->depth);
    vector_push(&shard->waiting, (struct waiting_sample){hash, (uint32_t)shard->backlog.size, size});
    *recent = (uint32_t)shard->waiting.count;
    shard->backlog.size += size;
    if (shard->backlog.size >= shard->set->max_backlog)
        profile_shard_flush(shard);
}

void profile_shard_finish(struct profile_shard *shard)
{
    vector_free(&shard->added);
    buffer_free(&shard->backlog);
    vector_free(&shard->waiting);
    vector_free(&shard->by_part);
    free(shard->recent);
    *shard = (struct profile_shard){shard->set, shard->index, shard->arena};
}
