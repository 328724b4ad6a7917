#include "pgo/tally.h"

#define FIRST_SLOT_COUNT 1024

static inline struct tally_counter *probe(const struct tally_counters *counters, struct tally_counter key)
{
    uint64_t hash =
        hash_u64(((uint64_t)key.from << 32 | key.to) + hash_u64((uint64_t)key.stack << 3 | key.kind));
    for (size_t i = hash >> 32;; i++) {
        struct tally_counter *slot = &counters->slots[i & (counters->slot_count - 1)];
        if ((slot->from == key.from && slot->to == key.to && slot->stack == key.stack &&
             slot->kind == key.kind) ||
            slot->kind == COUNTER_FREE)
            return slot;
    }
}

static void grow(struct tally_counters *counters)
{
    struct tally_counters old = *counters;
    counters->slot_count = MAX(2 * old.slot_count, FIRST_SLOT_COUNT);
    size_t size = counters->slot_count * sizeof *counters->slots;
    counters->slots = memset(memory_large(size), 0, size);
    for (size_t i = 0; i < old.slot_count; i++)
        if (old.slots[i].kind != COUNTER_FREE)
            *probe(counters, old.slots[i]) = old.slots[i];
    free(old.slots);
}

/* A new counter's count is 0. */
static inline struct tally_counter *find(struct tally_counters *counters, uint8_t kind, uint32_t stack,
                                         uint32_t from, uint32_t to)
{
    if (unlikely(2 * counters->count >= counters->slot_count))
        grow(counters);
    struct tally_counter key = {stack, from, to, kind}, *slot = probe(counters, key);
    if (unlikely(slot->kind == COUNTER_FREE)) {
        *slot = key;
        counters->count++;
    }
    return slot;
}

static inline void add(struct tally_counter *counter, uint64_t count)
{
    counter->count = saturating_add(counter->count, count);
}

/* Hardware repeats entries, and an interrupt can leave a gap, so a range may be impossible. */
static inline bool count_range(struct tally_counters *counters, const struct code *code, uint32_t stack,
                               uint32_t first, uint32_t last, uint64_t count)
{
    if (first == CODE_OUTSIDE || first > last)
        return false;
    struct tally_counter *range = find(counters, COUNTER_RANGE, stack, first, last);
    if (unlikely(!range->count))
        range->impossible = !code_falls_through(code, first, last);
    add(range, count);
    return !range->impossible;
}

void tally_address(struct tally *tally, uint32_t position, uint64_t count)
{
    add(find(&tally->flat, COUNTER_ADDRESS, 0, position, position), count);
}

void tally_branches(struct tally *tally, const struct code *code, const edge_vector *edges, uint64_t count)
{
    uint32_t next_branch = CODE_OUTSIDE;
    vector_each (edge, edges) {
        add(find(&tally->flat, COUNTER_BRANCH, 0, edge->from, edge->to), count);
        if (edge->mispredicted)
            add(find(&tally->flat, COUNTER_MISPREDICTED, 0, edge->from, edge->to), count);
        count_range(&tally->flat, code, 0, edge->to, next_branch, count);
        next_branch = edge->from;
    }
}

static uint32_t push_call(struct tally *tally, uint32_t stack, uint32_t call)
{
    struct tally_counter *pushed = find(&tally->stacked, COUNTER_CALLER, stack, call, 0);
    if (!pushed->count) {
        pushed->count = tally->stacks.count;
        vector_push(&tally->stacks, (struct context_stack){stack, call});
    }
    return (uint32_t)pushed->count;
}

/* The stack as it was before a branch was taken. */
static uint32_t undo_branch(struct tally *tally, const struct code *code, uint32_t stack,
                            const struct edge *edge)
{
    enum instruction_kind kind = code_kind(code, edge->from);
    if (edge->from == CODE_OUTSIDE)
        kind = code_call_before(code, edge->to) == CODE_OUTSIDE ? INSTRUCTION_CALL : INSTRUCTION_RETURN;
    if (kind == INSTRUCTION_RETURN)
        return push_call(tally, stack, code_call_before(code, edge->to));
    /* If the call is not on top, the stack was taken before its callee had set up a frame. */
    const struct context_stack *top = &tally->stacks.items[stack];
    return kind == INSTRUCTION_CALL && top->call == edge->from ? top->below : stack;
}

void tally_in_stacks(struct tally *tally, const struct code *code, const u32_vector *calls,
                     const edge_vector *edges, uint64_t count)
{
    if (!tally->stacks.count)
        vector_push(&tally->stacks, (struct context_stack){0});
    uint32_t stack = 0;
    for (size_t i = calls->count; i--;)
        stack = push_call(tally, stack, calls->items[i]);

    /* After a gap in the record, the stack is no longer known. */
    bool known = true;
    vector_each (edge, edges) {
        if (edge > edges->items && (edge->to != CODE_OUTSIDE || edge[-1].from != CODE_OUTSIDE))
            known &= count_range(&tally->stacked, code, stack, edge->to, edge[-1].from, count);
        stack = known ? undo_branch(tally, code, stack, edge) : 0;
        if (edge->to != CODE_OUTSIDE)
            add(find(&tally->stacked, COUNTER_BRANCH, edge->from == CODE_OUTSIDE ? 0 : stack, edge->from,
                     edge->to),
                count);
    }
}

void tally_free(struct tally *tally)
{
    free(tally->flat.slots);
    free(tally->stacked.slots);
    vector_free(&tally->stacks);
}
