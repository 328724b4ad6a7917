#include "profile/live.h"

#include "binary/symbols/object_symbols.h"

/* A JIT compiler keeps adding names. Reading them again may take one part in this many of our time. */
#define JIT_COST_SHARE 50

/* A stack's key is this and then its frames: pointers, since only a finished table can be read by number. */
struct stack_head {
    const char *comm;
    struct frame *leaf;
    int32_t pid, tid;
    uint32_t event, truncated;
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
        (struct stack_head){resolved->comm,       resolved->leaf.frame,   sample->identity.pid,
                            sample->identity.tid, resolved->event->index, stack->extent == STACK_TRUNCATED};
    struct frame **frames = (void *)(head + 1);
    for (size_t i = 0; i < stack->count; i++)
        frames[i] = stack->frames[i].frame;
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

void live_open(struct live *live, unsigned jobs)
{
    *live = (struct live){
        .consumer = {.wants_stacks = true,
                     .record_types = RECORD_BIT(PERF_RECORD_LOST) | RECORD_BIT(PERF_RECORD_THROTTLE),
                     .sample = take_sample,
                     .record = take_record},
        .shards = memory_aligned(jobs, sizeof *live->shards),
        .shard_count = jobs,
    };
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
    live_forget(live);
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

static uint32_t function_of(struct live *live, struct ledger *ledger, struct frame *frame)
{
    uint32_t id = (uint32_t)(uintptr_t)map_get(&live->functions, (uintptr_t)frame);
    if (likely(id))
        return id;
    const struct object *object = frame->key.object;
    bool is_jit = object->identity.kind == OBJECT_JIT;
    const struct symbol *symbol = is_jit ? jit_symbol(live, frame) : frame_symbol(frame);
    id = ledger_function(ledger, &(struct site){.object = object->name,
                                                .function = symbol ? symbol->name : NULL,
                                                .symbol = is_jit ? NULL : symbol,
                                                .in_kernel = object_is_kernel(object)});
    if (!is_jit)
        map_put(&live->functions, (uintptr_t)frame,
                (void *)(uintptr_t)id); // NOLINT(performance-no-int-to-ptr)
    return id;
}

static void expect_jit_lookups(const struct table *stacks)
{
    for (size_t i = 0; i < table_count(stacks); i++) {
        const void *counts = table_at(stacks, i);
        const struct stack_head *head = table_key(stacks, counts);
        struct frame *const *frames = (const void *)(head + 1);
        frame_expect_jit_lookup(head->leaf);
        for (size_t k = 0; k < (table_key_size(counts) - sizeof *head) / sizeof(struct frame *); k++)
            frame_expect_jit_lookup(frames[k]);
    }
}

static void enter_stacks(struct live *live, struct ledger *ledger, const struct table *stacks)
{
    uint32_t truncated =
        ledger_function(ledger, &(struct site){.object = SITE_TRUNCATED, .function = SITE_TRUNCATED});
    u32_vector path = {0};
    for (size_t i = 0; i < table_count(stacks); i++) {
        const struct counts *counts = table_at(stacks, i);
        const struct stack_head *head = table_key(stacks, counts);
        struct frame *const *frames = (const void *)(head + 1);
        size_t depth = (table_key_size(counts) - sizeof *head) / sizeof(struct frame *);
        path.count = 0;
        for (size_t k = 0; k < depth; k++)
            vector_push(&path, function_of(live, ledger, frames[k]));
        if (head->truncated)
            vector_push(&path, truncated);
        ledger_add(ledger,
                   &(struct ledger_stack){weight_of(*counts), head->event,
                                          ledger_thread(ledger, head->pid, head->tid, head->comm),
                                          function_of(live, ledger, head->leaf), path.count, path.items});
    }
    vector_free(&path);
}

static void count_samples(struct live *live, const struct table *stacks)
{
    for (size_t i = 0; i < table_count(stacks); i++) {
        const struct counts *counts = table_at(stacks, i);
        const struct stack_head *head = table_key(stacks, counts);
        while (live->samples.count <= head->event)
            vector_push(&live->samples, 0);
        live->samples.items[head->event] += counts->samples;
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

void live_harvest(struct live *live, struct ledger *ledger)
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
    for (unsigned i = 0; ledger && i < live->shard_count; i++)
        expect_jit_lookups(&taken[i]);
    for (struct table *stacks = taken; stacks < taken + live->shard_count; stacks++) {
        count_samples(live, stacks);
        if (ledger)
            enter_stacks(live, ledger, stacks);
        table_free(stacks);
    }
}

void live_forget(struct live *live)
{
    map_free(&live->functions);
    map_free(&live->fresh_jit);
}
