#include "profile/live.h"

#include "binary/borrow.h"
#include "binary/symbols/object_symbols.h"
#include "profile/builder.h"
#include "profile/merger.h"
#include "profile/ranking.h"

#include <math.h>

/* A JIT compiler keeps adding names. Reading them again may take one part in this many of our time. */
#define JIT_COST_SHARE 50

/* What is left of a sample when it is forgotten. */
#define FAINTEST_SAMPLE 0.02

/* This much .debug_info loads in a few milliseconds. */
#define LITTLE_DWARF (256 * KIB)

struct live_shard {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct table stacks;
    struct buffer key;
    uint64_t lost, throttled;
};

/* A stack's key. It has pointers to frames, since only a finished table of them can be read by number. */
struct stack_head {
    const char *comm;
    struct frame *leaf;
    int32_t pid, tid;
    uint32_t event;
    uint16_t truncated, depth;
    struct frame *frames[];
};

static struct live_shard *shard_of(struct consumer *consumer, const struct worker *worker)
{
    return &container_of(consumer, struct live, consumer)->shards[worker->index];
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    struct live_shard *shard = shard_of(consumer, worker);
    const struct sample *sample = resolved->sample;
    const struct stack *stack = resolved->stack;
    size_t size = sizeof(struct stack_head) + stack->count * sizeof(struct frame *);
    struct stack_head *head = (void *)buffer_room(&shard->key, size);
    *head =
        (struct stack_head){resolved->comm,        resolved->leaf.frame,   sample->identity.pid,
                            sample->identity.tid,  resolved->event->index, stack->extent == STACK_TRUNCATED,
                            (uint16_t)stack->count};
    for (size_t i = 0; i < stack->count; i++)
        head->frames[i] = stack->frames[i].frame;
    WITH_LOCK(&shard->lock);
    counts_add(table_intern(&shard->stacks, head, size, NULL), (struct counts){1, sample->period});
}

static void take_record(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                        const struct record *record)
{
    (void)batch;
    struct live_shard *shard = shard_of(consumer, worker);
    WITH_LOCK(&shard->lock);
    if (record->type == PERF_RECORD_LOST)
        shard->lost += sideband_lost_count(record);
    else
        shard->throttled++;
}

void live_open(struct live *live, unsigned jobs, bool with_inlines)
{
    *live = (struct live){
        .consumer = {.wants_stacks = true,
                     .record_types = RECORD_BIT(PERF_RECORD_LOST) | RECORD_BIT(PERF_RECORD_THROTTLE),
                     .sample = take_sample,
                     .record = take_record},
        .shards = memory_aligned(jobs, sizeof *live->shards),
        .shard_count = jobs,
        .with_inlines = with_inlines,
    };
    profile_open(&live->profile, 1);
    for (unsigned i = 0; i < jobs; i++)
        live->shards[i].stacks = TABLE_OF(struct counts);
}

void live_close(struct live *live)
{
    for (unsigned i = 0; i < live->shard_count; i++) {
        table_free(&live->shards[i].stacks);
        buffer_free(&live->shards[i].key);
    }
    free(live->shards);
    vector_free(&live->samples);
    profile_close(&live->profile);
    live_forget_frames(live);
    if (live->readers)
        objects_free(live->readers);
}

/* The answer changes as code is compiled and replaced, so the frame must not remember it. */
static const struct symbol *jit_symbol(struct live *live, const struct frame *frame)
{
    struct object *object = frame->key.object;
    uint64_t into, start = thread_now();
    bool is_stale = !map_get(&live->fresh_jit, (uintptr_t)object);
    if (is_stale) {
        map_put(&live->fresh_jit, (uintptr_t)object, object);
        object_symbols_forget_jit(object);
    }
    const struct symbol *symbol = object_symbol(object, frame_lookup_offset(frame), &into);
    if (is_stale)
        live->jit_cost += thread_now() - start;
    return symbol;
}

static uint32_t add_function(struct live *live, struct function function)
{
    ranking_rename(NULL, 0, &function);
    return profile_add_flat(&live->profile, function);
}

static bool has_little_dwarf(struct object *object)
{
    WITH_LOCK(&object->lock);
    size_t size = object->image ? image_section(object->image, ".debug_info").header.sh_size : 0;
    return size && size <= LITTLE_DWARF;
}

/*
 * Loading DWARF can take seconds, under a lock that the workers need to unwind. A borrower has its own lock,
 * at the price of holding the binary twice.
 */
static const struct source_chain *find_source(struct live *live, struct frame *frame)
{
    struct object *object = frame->key.object;
    if (!live->readers) {
        live->readers = objects_new(&object->set->search, object->set->warnings);
        borrow_from(live->readers, object->set);
    }
    if (object->identity.kind != OBJECT_FILE || (!objects_find(live->readers, &object->identity) &&
                                                 (has_little_dwarf(object) || borrow_needs_copy(object))))
        return frame_source(frame);
    return object_source(objects_intern(live->readers, &object->identity, 0), frame_lookup_offset(frame));
}

/* Returns where the frame's numbers start. */
static size_t name_frame(struct live *live, struct frame *frame)
{
    size_t start = live->functions.count;
    const struct source_chain *source = live->with_inlines ? find_source(live, frame) : NULL;
    vector_push(&live->functions, 0);
    for (uint32_t i = 0; source && i + 1 < source->count; i++)
        if (source->places[i].function)
            vector_push(&live->functions,
                        add_function(live, builder_function(frame, NULL, source->places[i].function)));
    vector_push(&live->functions, add_function(live, builder_function(frame, frame_symbol(frame), NULL)));
    live->functions.items[start] = (uint32_t)(live->functions.count - start - 1);
    return start;
}

/* Appends the functions that a frame stands for, the innermost first, and returns the last. */
static uint32_t add_frame(struct live *live, struct frame *frame, u32_vector *stack)
{
    if (frame->key.object->identity.kind == OBJECT_JIT) {
        const struct symbol *symbol = jit_symbol(live, frame);
        struct function function = builder_function(frame, symbol, NULL);
        function.address = symbol ? symbol->definition : 0;
        vector_push(stack, add_function(live, function));
        return *vector_last(stack);
    }
    size_t first = (uintptr_t)map_get(&live->frames, (uintptr_t)frame);
    if (unlikely(!first)) {
        first = name_frame(live, frame) + 1;
        map_put(&live->frames, (uintptr_t)frame, (void *)first); // NOLINT(performance-no-int-to-ptr)
    }
    size_t end = first + live->functions.items[first - 1];
    for (size_t i = first; i < end; i++)
        vector_push(stack, live->functions.items[i]);
    return live->functions.items[end - 1];
}

static void expect_jit_lookups(const struct table *stacks)
{
    for (size_t i = 0; i < table_count(stacks); i++) {
        const struct stack_head *head = table_key(stacks, table_at(stacks, i));
        frame_expect_jit_lookup(head->leaf);
        for (size_t k = 0; k < head->depth; k++)
            frame_expect_jit_lookup(head->frames[k]);
    }
}

static void add_stack(struct live *live, const struct stack_head *head, struct counts counts,
                      u32_vector *stack)
{
    uint32_t leaf = add_frame(live, head->leaf, stack);
    stack->count = 0;
    for (size_t i = 0; i < head->depth; i++)
        add_frame(live, head->frames[i], stack);
    if (head->truncated)
        vector_push(stack, add_function(live, (struct function){PROFILE_TRUNCATED, PROFILE_TRUNCATED}));
    struct labels labels = {.comm = head->comm ? head->comm : RANKING_UNKNOWN,
                            .event = head->event,
                            .pid = head->pid,
                            .tid = head->tid};
    struct profile_sample *sample = profile_begin_sample(live->profile.shards, stack->count);
    *sample = (struct profile_sample){{counts.samples * LIVE_SCALE, counts.period * LIVE_SCALE},
                                      profile_add_labels(&live->profile, labels),
                                      leaf};
    vector_each (function, stack)
        sample->stack[sample->depth++] = *function;
    profile_end_sample(live->profile.shards, sample);
}

static void add_stacks(struct live *live, const struct table *stacks, bool keep)
{
    AUTO_VECTOR u32_vector stack = {0};
    for (size_t i = 0; i < table_count(stacks); i++) {
        const struct counts *counts = table_at(stacks, i);
        const struct stack_head *head = table_key(stacks, counts);
        while (live->samples.count <= head->event)
            vector_push(&live->samples, 0);
        live->samples.items[head->event] += counts->samples;
        if (keep)
            add_stack(live, head, *counts, &stack);
    }
}

static struct table take_stacks(struct live *live, struct live_shard *shard)
{
    WITH_LOCK(&shard->lock);
    struct table stacks = shard->stacks;
    shard->stacks = TABLE_OF(struct counts);
    live->lost += shard->lost;
    live->throttled += shard->throttled;
    shard->lost = shard->throttled = 0;
    return stacks;
}

void live_harvest(struct live *live, bool keep)
{
    uint64_t now = thread_now();
    if (now - live->jit_read_at >= JIT_COST_SHARE * live->jit_cost) {
        map_free(&live->fresh_jit);
        live->jit_read_at = now;
        live->jit_cost = 0;
    }
    /* Naming can be slow, and every CPU's samples should cover the same time. */
    AUTO_FREE struct table *taken = memory_zeroed(live->shard_count, sizeof *taken);
    for (unsigned i = 0; i < live->shard_count; i++)
        taken[i] = take_stacks(live, &live->shards[i]);
    for (unsigned i = 0; keep && i < live->shard_count; i++)
        expect_jit_lookups(&taken[i]);
    for (struct table *stacks = taken; stacks < taken + live->shard_count; stacks++) {
        add_stacks(live, stacks, keep);
        table_free(stacks);
    }
    profile_collect(&live->profile);
}

void live_fade(struct live *live, double factor)
{
    vector_each (sample, &live->profile.samples) {
        struct counts *counts = &(*sample)->counts;
        double kept = (double)counts->samples * factor < FAINTEST_SAMPLE * LIVE_SCALE ? 0 : factor;
        *counts = (struct counts){(uint64_t)llround((double)counts->samples * kept),
                                  (uint64_t)llround((double)counts->period * kept)};
    }
}

/* A process goes by the name of its first thread, even while only others run. */
static void keep_process_names(struct profile *profile, const struct profile *old)
{
    CLEANUP(map_free) struct map running = {0};
    for (size_t i = 0; i < table_count(&profile->labels); i++)
        map_put(&running, (uint32_t)profile_labels(profile, i)->pid, profile);
    for (size_t i = 0; i < table_count(&old->labels); i++) {
        const struct labels *labels = profile_labels(old, i);
        if (labels->pid == labels->tid && map_get(&running, (uint32_t)labels->pid))
            profile_add_labels(profile, *labels);
    }
}

bool live_compact(struct live *live, struct profile *old)
{
    size_t kept = 0;
    vector_each (sample, &live->profile.samples)
        kept += (*sample)->counts.samples != 0;
    if (2 * kept >= live->profile.samples.count)
        return false;
    *old = live->profile;
    profile_open(&live->profile, 1);
    merger_add_flat(&live->profile, old);
    keep_process_names(&live->profile, old);
    map_free(&live->frames);
    live->functions.count = 0;
    return true;
}

static bool is_still_lent(void *lender, const struct object *reader)
{
    return objects_find(lender, &reader->identity);
}

void live_forget_frames(struct live *live)
{
    if (live->readers && objects_age(live->readers, is_still_lent, live->readers->lender))
        objects_free_stale(live->readers);
    map_free(&live->frames);
    vector_free(&live->functions);
    map_free(&live->fresh_jit);
}
