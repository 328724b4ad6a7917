#include "pgo/tally.h"

#define FIRST_SLOT_COUNT 1024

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
    struct tally old = *tally;
    tally->slot_count = MAX(2 * old.slot_count, FIRST_SLOT_COUNT);
    size_t size = tally->slot_count * sizeof *tally->slots;
    tally->slots = memset(memory_large(size), 0, size);
    for (size_t i = 0; i < old.slot_count; i++)
        if (old.slots[i].kind != COUNTER_FREE)
            *probe(tally, old.slots[i]) = old.slots[i];
    free(old.slots);
}

/* A new counter's count is 0. */
static inline struct tally_counter *find(struct tally *tally, uint8_t kind, uint32_t stack, uint32_t from,
                                         uint32_t to)
{
    if (unlikely(2 * tally->count >= tally->slot_count))
        grow(tally);
    struct tally_counter key = {stack, from, to, kind}, *slot = probe(tally, key);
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

/* Hardware repeats entries, and an interrupt can leave a gap, so a range may be impossible. */
static inline bool count_range(struct tally *tally, const struct code *code, uint32_t stack, uint32_t first,
                               uint32_t last, uint64_t count)
{
    if (first == CODE_OUTSIDE || first > last)
        return false;
    struct tally_counter *range = find(tally, COUNTER_RANGE, stack, first, last);
    if (unlikely(!range->count))
        range->impossible = !code_falls_through(code, first, last);
    add(range, count);
    return !range->impossible;
}

void tally_address(struct tally *tally, uint32_t position, uint64_t count)
{
    add(find(tally, COUNTER_ADDRESS, TALLY_NO_STACK, position, position), count);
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

static uint32_t push_call(struct tally *tally, uint32_t stack, uint32_t call)
{
    struct tally_counter *pushed = find(tally, COUNTER_CALLER, stack, call, 0);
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
            known &= count_range(tally, code, stack, edge->to, edge[-1].from, count);
        stack = known ? undo_branch(tally, code, stack, edge) : 0;
        uint32_t branch_stack = edge->from == CODE_OUTSIDE ? 0 : stack;
        if (edge->to != CODE_OUTSIDE)
            add(find(tally, COUNTER_BRANCH, branch_stack, edge->from, edge->to), count);
    }
}

void tally_free(struct tally *tally)
{
    free(tally->slots);
    vector_free(&tally->stacks);
}
