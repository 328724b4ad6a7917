#include "pgo/tally.h"

#define FIRST_SLOT_COUNT 1024
#define KIND_MASK 7U
#define RANGE_ID_MASK 0xfffffff

static inline struct tally_counter *probe(const struct tally *tally, struct tally_counter key)
{
    uint64_t hash =
        hash_u64(((uint64_t)key.from << 32 | key.to) + hash_u64((uint64_t)key.stack << 3 | key.kind));
    for (size_t i = hash >> 32;; i++) {
        struct tally_counter *slot = &tally->slots[i & (tally->slot_count - 1)];
        if ((slot->from == key.from && slot->to == key.to && slot->stack == key.stack &&
             slot->kind == key.kind) ||
            slot->kind == COUNTER_FREE)
            return slot;
    }
}

static void grow(struct tally *tally)
{
    struct tally_counter *old = tally->slots;
    size_t old_count = tally->slot_count;
    tally->slot_count = MAX(2 * old_count, FIRST_SLOT_COUNT);
    size_t size = tally->slot_count * sizeof *tally->slots;
    tally->slots = memset(memory_large(size), 0, size);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].kind != COUNTER_FREE)
            *probe(tally, old[i]) = old[i];
    free(old);
}

/* A new counter's count is 0. */
static inline struct tally_counter *find(struct tally *tally, unsigned kind, uint32_t stack, uint32_t from,
                                         uint32_t to)
{
    if (unlikely(2 * tally->count >= tally->slot_count))
        grow(tally);
    struct tally_counter key = {stack, from, to, kind & KIND_MASK}, *slot = probe(tally, key);
    if (unlikely(slot->kind == COUNTER_FREE)) {
        *slot = key;
        tally->count++;
    }
    return slot;
}

static inline void add(struct tally_counter *counter, uint64_t count)
{
    counter->count = saturating_add(counter->count, count);
}

static uint32_t range_id(struct tally *tally, uint32_t first, uint32_t last)
{
    return range_ids_intern(&tally->slices.ranges, (uint64_t)first << 32 | last);
}

/* Hardware repeats entries, and an interrupt can leave a gap, so a range may be impossible. */
static inline bool count_range(struct tally *tally, const struct code *code, uint32_t stack, uint32_t first,
                               uint32_t last, uint64_t count)
{
    if (first == CODE_OUTSIDE || first > last)
        return false;
    struct tally_counter *range = find(tally, COUNTER_RANGE, stack, first, last);
    if (unlikely(!range->count)) {
        range->impossible = !code_falls_through(code, first, last);
        range->range_id = range->impossible ? 0 : range_id(tally, first, last) & RANGE_ID_MASK;
    }
    add(range, count);
    if (range->impossible)
        return false;
    slice_add(tally->slices.current, range->range_id, count);
    return true;
}

void tally_address(struct tally *tally, uint32_t position, uint64_t count)
{
    struct tally_counter *address = find(tally, COUNTER_ADDRESS, TALLY_NO_STACK, position, position);
    if (!address->count)
        address->range_id = range_id(tally, position, CODE_OUTSIDE) & RANGE_ID_MASK;
    add(address, count);
    slice_add(tally->slices.current, address->range_id, count);
}

void tally_branches(struct tally *tally, const struct code *code, const edge_vector *edges, uint64_t count)
{
    uint32_t next_branch = CODE_OUTSIDE;
    vector_each (edge, edges) {
        add(find(tally, COUNTER_BRANCH, TALLY_NO_STACK, edge->from, edge->to), count);
        if (edge->mispredicted)
            add(find(tally, COUNTER_MISPREDICTED, TALLY_NO_STACK, edge->from, edge->to), count);
        count_range(tally, code, TALLY_NO_STACK, edge->to, next_branch, count);
        next_branch = edge->from;
    }
}

void tally_pair(struct tally *tally, const struct code *code, enum counter_kind kind, struct edge pair,
                uint64_t count)
{
    slice_ring_seek(&tally->slices, 0);
    if (kind == COUNTER_RANGE)
        count_range(tally, code, TALLY_NO_STACK, pair.from, pair.to, count);
    else
        add(find(tally, kind, TALLY_NO_STACK, pair.from, pair.to), count);
}

static void add_empty_stack(struct tally *tally)
{
    if (!tally->stacks.count)
        vector_push(&tally->stacks, (struct context_stack){0});
}

void tally_add_counter(struct tally *tally, const struct tally_counter *counter)
{
    add_empty_stack(tally);
    add(find(tally, counter->kind, counter->stack, counter->from, counter->to), counter->count);
}

uint32_t tally_push_call(struct tally *tally, uint32_t stack, uint32_t call)
{
    struct tally_counter *pushed = find(tally, COUNTER_CALLER, stack, call, 0);
    if (!pushed->count) {
        add_empty_stack(tally);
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
        return tally_push_call(tally, stack, code_call_before(code, edge->to));
    /* If the call is not on top, the stack was taken before its callee had set up a frame. */
    const struct context_stack *top = &tally->stacks.items[stack];
    return kind == INSTRUCTION_CALL && top->call == edge->from ? top->below : stack;
}

void tally_in_stacks(struct tally *tally, const struct code *code, const u32_vector *calls,
                     const edge_vector *edges, uint64_t count)
{
    add_empty_stack(tally);
    uint32_t stack = 0;
    for (size_t i = calls->count; i--;)
        stack = tally_push_call(tally, stack, calls->items[i]);

    /* After a gap in the record, the stack is no longer known. */
    bool known = true;
    vector_each (edge, edges) {
        if (edge > edges->items && (edge->to != CODE_OUTSIDE || edge[-1].from != CODE_OUTSIDE))
            known &= count_range(tally, code, stack, edge->to, edge[-1].from, count);
        stack = known ? undo_branch(tally, code, stack, edge) : 0;
        uint32_t branch_stack = edge->from == CODE_OUTSIDE ? 0 : stack;
        if (edge->to != CODE_OUTSIDE)
            add(find(tally, COUNTER_BRANCH, branch_stack, edge->from, edge->to), count);
    }
}

void tally_clear(struct tally *tally)
{
    free(tally->slots);
    tally->slots = NULL;
    tally->slot_count = tally->count = 0;
    vector_free(&tally->stacks);
}

void tally_free(struct tally *tally)
{
    tally_clear(tally);
    slice_ring_free(&tally->slices);
}
