#include "binary/frame.h"

#define SHARD_BITS 6
#define KEY_SLOTS (1 << 16)
#define MAX_WIDTH (32 * KIB)
#define GRANULES_AT_ONCE 16

/*
 * An object's first leaves get frames of their own, so a short recording waits for no names. The kernel has
 * more, since its names are quicker to sift for known addresses than to load.
 */
#define EXACT_LEAVES 256
#define EXACT_KERNEL_LEAVES 8192

/* Two threads may work out the same answer at once, and either will do. Setting `known` orders the store. */
#define PUBLISH(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

enum {
    KNOWN_SYMBOL = 1,
    KNOWN_SOURCE = 2,
    KNOWN_RULE = 4,
    KNOWN_CALL_SITE = 8
};

typedef VECTOR(struct frame *) frame_vector;

struct frame_shard {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct table table;
};

void frames_allow_extents(struct frames *frames)
{
    if (!frames->by_granule)
        frames->by_granule = memory_large_zeroed(sizeof *frames->by_granule << FRAMES_CACHE_BITS);
}

struct frames *frames_new(void)
{
    struct frames *frames = memory_new(struct frames);
    frames->by_key = memory_large_zeroed(KEY_SLOTS * sizeof *frames->by_key);
    frames->shards = memory_aligned(1 << SHARD_BITS, sizeof *frames->shards);
    for (size_t i = 0; i < 1 << SHARD_BITS; i++)
        frames->shards[i].table = TABLE_OF(struct frame);
    return frames;
}

void frames_free(struct frames *frames)
{
    if (!frames)
        return;
    for (size_t i = 0; i < 1 << SHARD_BITS; i++)
        table_free(&frames->shards[i].table);
    free(frames->shards);
    free((void *)frames->by_key);
    free((void *)frames->by_granule);
    vector_free(&frames->by_id);
    map_free(&frames->objects_taken);
    free(frames);
}

static struct frame *intern_in_shard(struct frames *frames, const struct frame_key *key, uint64_t hash)
{
    struct frame_shard *shard = &frames->shards[hash >> (64 - SHARD_BITS)];
    WITH_BUSY_LOCK(&shard->lock);
    bool added;
    struct frame *frame = table_intern_hashed(&shard->table, key, sizeof *key, hash, &added);
    if (added) {
        frame->key = *key;
        thread_lock_busily(&frames->lock);
        frame->id = (uint32_t)frames->by_id.count;
        vector_push(&frames->by_id, frame);
        pthread_mutex_unlock(&frames->lock);
    }
    return frame;
}

static void cache_frame(_Atomic(struct frame *) *slot, struct frame *frame)
{
    atomic_store_explicit(slot, frame, memory_order_release);
}

struct frame *frames_intern(struct frames *frames, const struct frame_key *key)
{
    uint64_t hash = table_hash(key, sizeof *key);
    _Atomic(struct frame *) *slot = &frames->by_key[hash % KEY_SLOTS];
    struct frame *frame = *slot;
    if (frame && memcmp(&frame->key, key, sizeof *key) == 0)
        return frame;
    frame = intern_in_shard(frames, key, hash);
    cache_frame(slot, frame);
    return frame;
}

static bool wants_extents(struct object *object)
{
    if (object->leaves >= (object->identity.kind == OBJECT_KERNEL ? EXACT_KERNEL_LEAVES : EXACT_LEAVES))
        return true;
    object->leaves++;
    return false;
}

static struct frame *intern_extent(struct frames *frames, struct object *object, uint64_t offset,
                                   enum granularity granularity)
{
    struct lookup_extent extent = {offset, offset - offset % MAX_WIDTH,
                                   offset - offset % MAX_WIDTH + MAX_WIDTH};
    if (!extent.end || !wants_extents(object) || !object_find_extent(object, granularity, &extent))
        extent = (struct lookup_extent){offset, offset, offset + 1};
    struct frame *frame = frames_intern(frames, &(struct frame_key){object, extent.start});
    if (frame->widths[granularity] < extent.end - extent.start)
        PUBLISH(frame->widths[granularity], (uint16_t)(extent.end - extent.start));
    return frame;
}

/* How many of a granule's offsets a frame stands for. */
static uint64_t share_of_granule(const struct frame *frame, const struct object *object, uint64_t granule,
                                 enum granularity granularity)
{
    if (!frame || frame->key.object != object)
        return 0;
    uint64_t start = MAX(frame->key.offset, granule << FRAMES_GRANULE_BITS),
             end = MIN(frame->key.offset + frame->widths[granularity], (granule + 1) << FRAMES_GRANULE_BITS);
    return end - MIN(start, end);
}

/* A granule's slot goes to the frame that has most of it. */
static void cache_granules(struct frames *frames, struct frame *frame, uint64_t offset,
                           enum granularity granularity)
{
    const struct object *object = frame->key.object;
    uint64_t first = (offset >> FRAMES_GRANULE_BITS) / GRANULES_AT_ONCE * GRANULES_AT_ONCE;
    for (uint64_t granule = first; granule < first + GRANULES_AT_ONCE; granule++) {
        _Atomic(struct frame *) *slot = frames_granule(frames, object, granule << FRAMES_GRANULE_BITS);
        uint64_t share = share_of_granule(frame, object, granule, granularity);
        if (share && share > share_of_granule(*slot, object, granule, granularity))
            cache_frame(slot, frame);
    }
}

/* An offset whose granule has another frame has a second slot, at random. */
struct frame *frames_intern_around(struct frames *frames, struct object *object, uint64_t offset,
                                   enum granularity granularity)
{
    _Atomic(struct frame *) *own =
        &frames->by_key[(hash_u64(offset ^ (uintptr_t)object << 16) >> 32) % KEY_SLOTS];
    struct frame *frame = *own;
    if (frame_stands_for(frame, object, offset, granularity))
        return frame;
    frame = intern_extent(frames, object, offset, granularity);
    cache_granules(frames, frame, offset, granularity);
    if (*frames_granule(frames, object, offset) != frame)
        cache_frame(own, frame);
    return frame;
}

struct frame *frames_find(struct frames *frames, size_t id)
{
    WITH_BUSY_LOCK(&frames->lock);
    return id < frames->by_id.count ? frames->by_id.items[id] : NULL;
}

/* Call sites, and rules that are not plain, are carried over because each lookup adds to an arena. */
struct frames *frames_renewed(struct frames *frames)
{
    struct frames *renewed = frames_new();
    const struct frame *frame;
    for (size_t id = 0; (frame = frames_find(frames, id)); id++) {
        const struct frame_rule *rule = frame->rule;
        if (!((rule && !rule_is_plain(rule)) || frame->call_site) || object_is_stale(frame->key.object))
            continue;
        struct frame *copy = frames_intern(renewed, &frame->key);
        copy->known = frame->known & (KNOWN_RULE | KNOWN_CALL_SITE);
        copy->rule = frame->rule;
        copy->call_site = frame->call_site;
    }
    return renewed;
}

struct object *frames_take_new_object(struct frames *frames)
{
    WITH_LOCK(&frames->lock);
    while (frames->looked_over < frames->by_id.count) {
        struct object *object = frames->by_id.items[frames->looked_over++]->key.object;
        if (!map_get(&frames->objects_taken, object->index)) {
            map_put(&frames->objects_taken, object->index, object);
            return object;
        }
    }
    return NULL;
}

size_t frames_count(const struct frames *frames)
{
    return frames->by_id.count;
}

struct frame *frames_at(const struct frames *frames, uint32_t id)
{
    return frames->by_id.items[id];
}

const struct frame_rule *frame_rule(struct frame *frame)
{
    if (unlikely(!(frame->known & KNOWN_RULE))) {
        PUBLISH(frame->rule,
                object_rule(frame->key.object, frame->key.offset, frame->key.flags & FRAME_RETURN));
        frame->known |= KNOWN_RULE;
    }
    return frame->rule;
}

const struct call_site *frame_call_site(struct frame *frame)
{
    if (unlikely(!(frame->known & KNOWN_CALL_SITE))) {
        PUBLISH(frame->call_site, object_call_site(frame->key.object, frame->key.offset));
        frame->known |= KNOWN_CALL_SITE;
    }
    return frame->call_site;
}

const struct source_chain *frame_source(struct frame *frame)
{
    if (!(frame->known & KNOWN_SOURCE)) {
        frame->source =
            frame->key.given ? NULL : object_source(frame->key.object, frame_lookup_offset(frame));
        frame->known |= KNOWN_SOURCE;
    }
    return frame->source;
}

static const struct symbol *find_symbol(struct frame *frame, uint64_t *into)
{
    const struct frame_key *key = &frame->key;
    if (key->given || key->object->changes_over_time) {
        bool has_extent = key->given && key->given->end;
        *into = has_extent ? key->offset - key->given->start : frame->into_symbol;
        return key->given;
    }
    const struct symbol *symbol = object_symbol(key->object, frame_lookup_offset(frame), into);
    if (!(key->flags & FRAME_RETURN))
        return symbol;
    /* A signal handler returns to the first byte of a trampoline that never called it. */
    if (symbol ? symbol->range_only && *into == 0 : key->object->identity.kind == OBJECT_VDSO) {
        uint64_t into_next;
        const struct symbol *next = object_symbol(key->object, key->offset, &into_next);
        if (next && into_next == 0)
            return next;
    }
    ++*into;
    return symbol;
}

const struct symbol *frame_symbol(struct frame *frame)
{
    if (!(frame->known & KNOWN_SYMBOL)) {
        uint64_t into = 0;
        PUBLISH(frame->symbol, find_symbol(frame, &into));
        PUBLISH(frame->into_symbol, into);
        frame->known |= KNOWN_SYMBOL;
    }
    return frame->symbol;
}

void frame_give_names(struct frame *frame, const struct symbol *symbol, uint64_t into_symbol,
                      const struct source_chain *source)
{
    PUBLISH(frame->symbol, symbol);
    PUBLISH(frame->into_symbol, into_symbol);
    PUBLISH(frame->source, source);
    frame->known |= KNOWN_SYMBOL | KNOWN_SOURCE;
}

uint64_t frame_into_symbol(struct frame *frame)
{
    frame_symbol(frame);
    return frame->into_symbol;
}

static int compare_frames(const void *left, const void *right)
{
    const struct frame *a = *(struct frame *const *)left, *b = *(struct frame *const *)right;
    if (a->key.object != b->key.object)
        return COMPARE(a->key.object->index, b->key.object->index);
    return COMPARE(frame_lookup_offset(a), frame_lookup_offset(b));
}

struct frame **frames_sorted(const struct frames *frames)
{
    size_t count = frames_count(frames);
    struct frame **sorted = memory_zeroed(count, sizeof(struct frame *));
    if (count) {
        memcpy(sorted, frames->by_id.items, count * sizeof(struct frame *));
        qsort(sorted, count, sizeof(struct frame *), compare_frames);
    }
    return sorted;
}

void frame_expect_jit_lookup(const struct frame *frame)
{
    struct object *object = frame->key.object, *parent = object->forked_from;
    if (object->identity.kind != OBJECT_JIT)
        return;
    object_expect_lookup(object, frame_lookup_offset(frame));
    if (parent)
        object_expect_lookup(parent, frame_lookup_offset(frame));
}

struct naming {
    VECTOR(frame_vector) by_object;
    bool sources;
};

static void name_object(void *context, size_t item)
{
    const struct naming *naming = context;
    const frame_vector *frames = &naming->by_object.items[item];
    if (frames->count && frames->items[0]->key.object->identity.kind == OBJECT_KERNEL) {
        u64_vector offsets = {0};
        vector_each (frame, frames)
            vector_push(&offsets, frame_lookup_offset(*frame));
        object_limit_lookups(frames->items[0]->key.object, offsets);
    }
    vector_each (frame, frames) {
        frame_symbol(*frame);
        if (naming->sources)
            frame_source(*frame);
    }
    vector_free(&naming->by_object.items[item]);
}

void frames_name_all(const struct frames *frames, bool sources, unsigned jobs)
{
    struct naming naming = {.sources = sources};
    vector_each (frame, &frames->by_id) {
        while (naming.by_object.count <= (*frame)->key.object->index)
            vector_push(&naming.by_object, (frame_vector){0});
        vector_push(&naming.by_object.items[(*frame)->key.object->index], *frame);
        frame_expect_jit_lookup(*frame);
    }
    thread_for_each(jobs, naming.by_object.count, name_object, &naming);
    vector_free(&naming.by_object);
}
