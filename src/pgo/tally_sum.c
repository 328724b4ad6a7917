#include "pgo/tally_sum.h"

/* Copies counters from one tally to a sum. */
struct transfer {
    const struct tally *from;
    struct tally_sum *sum;
    uint32_t *copies; /* by stack: its number in the sum, plus one; or 0 */
    u32_vector path;
};

static bool is_full(const struct tally_sum *sum)
{
    return sum->depth && tally_size(&sum->tally) > sum->max_size;
}

/* A context starts after foreign code, so what lies below that is left out. */
static uint32_t copy_whole_stack(struct transfer *transfer, uint32_t stack)
{
    const struct context_stack *stacks = transfer->from->stacks.items;
    u32_vector *path = &transfer->path;
    for (; stacks[stack].call != CODE_OUTSIDE && !transfer->copies[stack]; stack = stacks[stack].below)
        vector_push(path, stack);
    uint32_t copy = transfer->copies[stack] ? transfer->copies[stack] - 1 : 0;
    for (; path->count; path->count--) {
        copy = tally_push_call(&transfer->sum->tally, copy, stacks[*vector_last(path)].call);
        transfer->copies[*vector_last(path)] = copy + 1;
    }
    return copy;
}

static uint32_t copy_innermost_calls(struct transfer *transfer, uint32_t stack)
{
    const struct context_stack *stacks = transfer->from->stacks.items;
    u32_vector *path = &transfer->path;
    for (; stacks[stack].call != CODE_OUTSIDE && path->count < transfer->sum->depth;
         stack = stacks[stack].below)
        vector_push(path, stacks[stack].call);
    uint32_t copy = 0;
    for (; path->count; path->count--)
        copy = tally_push_call(&transfer->sum->tally, copy, *vector_last(path));
    return copy;
}

static uint32_t copy_stack(struct transfer *transfer, uint32_t stack)
{
    if (stack == TALLY_NO_STACK)
        return stack;
    if (transfer->sum->depth == TALLY_WHOLE_STACKS)
        return copy_whole_stack(transfer, stack);
    if (!transfer->copies[stack])
        transfer->copies[stack] = copy_innermost_calls(transfer, stack) + 1;
    return transfer->copies[stack] - 1;
}

/* Adds the counters from one slot on, until the sum is full. Returns the slot to go on from. */
static size_t add_counters(struct tally_sum *sum, const struct tally *from, size_t slot)
{
    struct transfer transfer = {from, sum, memory_zeroed(from->stacks.count + 1, sizeof *transfer.copies)};
    for (; slot < from->slot_count && !is_full(sum); slot++) {
        struct tally_counter counter = from->slots[slot];
        if (counter.kind == COUNTER_FREE || counter.kind == COUNTER_CALLER || counter.impossible)
            continue;
        counter.stack = copy_stack(&transfer, counter.stack);
        tally_add_counter(&sum->tally, &counter);
    }
    free(transfer.copies);
    vector_free(&transfer.path);
    return slot;
}

static uint32_t next_depth(uint32_t depth)
{
    static const uint32_t depths[] = {32, 16, 8, 6, 4, 3, 2, 1, 0};
    const uint32_t *next = depths;
    while (*next >= depth)
        next++;
    return *next;
}

static void cut_stacks(struct tally_sum *sum)
{
    struct tally deeper = sum->tally;
    sum->tally = (struct tally){0};
    do {
        tally_clear(&sum->tally);
        sum->depth = next_depth(sum->depth);
        add_counters(sum, &deeper, 0);
    } while (is_full(sum));
    tally_free(&deeper);
}

void tally_sum_take(struct tally_sum *sum, struct tally *tally)
{
    for (size_t slot = 0; slot < tally->slot_count;) {
        slot = add_counters(sum, tally, slot);
        if (is_full(sum))
            cut_stacks(sum);
    }
    tally_clear(tally);
}
