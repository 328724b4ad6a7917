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

void live_open(struct live *live, unsigned jobs, bool with_inlines, const struct live_filter *filter)
{
    *live = (struct live){
        .consumer = {.wants_stacks = true,
                     .record_types = RECORD_BIT(PERF_RECORD_LOST) | RECORD_BIT(PERF_RECORD_THROTTLE),
                     .sample = take_sample,
                     .record = take_record},
        .shards = memory_aligned(jobs, sizeof *live->shards),
        .shard_count = jobs,
        .with_inlines = with_inlines,
        .filter = filter,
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

static struct live_call make_call(struct live *live, const struct frame *frame, struct function function,
                                  const char *file)
{
    struct live_call call = {add_function(live, function)};
    live_filter_judge(live->filter, &function, frame->key.object->identity.path, file, &call);
    return call;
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

/* Returns where the frame's calls start. */
static size_t name_frame(struct live *live, struct frame *frame)
{
    size_t start = live->calls.count;
    bool needs_source = live->with_inlines || filter_has_patterns(&live->filter->options);
    const struct source_chain *source = needs_source ? find_source(live, frame) : NULL;
    for (uint32_t i = 0; live->with_inlines && source && i + 1 < source->count; i++) {
        const struct source_place *place = &source->places[i];
        if (!place->function)
            continue;
        struct live_call call =
            make_call(live, frame, builder_function(frame, NULL, place->function), place->file);
        call.is_inlined = true;
        vector_push(&live->calls, call);
    }
    const char *file = source && source->count ? source->places[source->count - 1].file : NULL;
    vector_push(&live->calls,
                make_call(live, frame, builder_function(frame, frame_symbol(frame), NULL), file));
    return start;
}

/* Appends the calls that a frame stands for, the innermost first, and returns the last. */
static struct live_call add_frame(struct live *live, struct frame *frame, live_call_vector *stack)
{
    if (frame->key.object->identity.kind == OBJECT_JIT) {
        const struct symbol *symbol = jit_symbol(live, frame);
        struct function function = builder_function(frame, symbol, NULL);
        function.address = symbol ? symbol->definition : 0;
        vector_push(stack, make_call(live, frame, function, NULL));
        return *vector_last(stack);
    }
    size_t first = (uintptr_t)map_get(&live->frames, (uintptr_t)frame);
    if (unlikely(!first)) {
        first = name_frame(live, frame) + 1;
        map_put(&live->frames, (uintptr_t)frame, (void *)first); // NOLINT(performance-no-int-to-ptr)
    }
    for (const struct live_call *call = &live->calls.items[first - 1];; call++) {
        vector_push(stack, *call);
        if (!call->is_inlined)
            return *call;
    }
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
                      live_call_vector *stack)
{
    struct live_call leaf = add_frame(live, head->leaf, stack);
    bool in_kernel = profile_function(&live->profile, leaf.function)->in_kernel;
    if (in_kernel ? live->filter->hides_kernel : live->filter->hides_user)
        return;
    stack->count = 0;
    for (size_t i = 0; i < head->depth; i++)
        add_frame(live, head->frames[i], stack);
    counts = (struct counts){counts.samples * LIVE_SCALE, counts.period * LIVE_SCALE};
    if (!live_filter_apply(live->filter, head->comm, &leaf, stack)) {
        counts_add_at(&live->profile.filtered_out, head->event, counts);
        return;
    }
    if (head->truncated)
        vector_push(stack, (struct live_call){
                               add_function(live, (struct function){PROFILE_TRUNCATED, PROFILE_TRUNCATED})});
    struct labels labels = {.comm = head->comm ? head->comm : RANKING_UNKNOWN,
                            .event = head->event,
                            .pid = head->pid,
                            .tid = head->tid};
    struct profile_sample *sample = profile_begin_sample(live->profile.shards, stack->count);
    *sample = (struct profile_sample){counts, profile_add_labels(&live->profile, labels), leaf.function};
    vector_each (call, stack)
        sample->stack[sample->depth++] = call->function;
    profile_end_sample(live->profile.shards, sample);
}

static void add_stacks(struct live *live, const struct table *stacks, bool keep)
{
    AUTO_VECTOR live_call_vector stack = {0};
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

static void fade(struct counts *counts, double factor)
{
    double kept = (double)counts->samples * factor < FAINTEST_SAMPLE * LIVE_SCALE ? 0 : factor;
    *counts = (struct counts){(uint64_t)llround((double)counts->samples * kept),
                              (uint64_t)llround((double)counts->period * kept)};
}

void live_fade(struct live *live, double factor)
{
    vector_each (sample, &live->profile.samples)
        fade(&(*sample)->counts, factor);
    vector_each (counts, &live->profile.filtered_out)
        fade(counts, factor);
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
    for (size_t event = 0; event < old->filtered_out.count; event++)
        counts_add_at(&live->profile.filtered_out, event, old->filtered_out.items[event]);
    keep_process_names(&live->profile, old);
    map_free(&live->frames);
    live->calls.count = 0;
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
    vector_free(&live->calls);
    map_free(&live->fresh_jit);
}
