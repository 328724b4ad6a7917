/*
 * Every instruction of a basic block runs equally often, but samples pile up on the slow ones. So a block's
 * count is the mean over its instructions, which is far steadier than any one of them.
 */
#include "pgo/estimate.h"

/* So that one sample in a long block does not round to nothing. */
#define SCALE 64

void blocks_find_starts(const struct code *code, struct extent extent, u32_vector *starts)
{
    vector_push(starts, extent.start);
    vector_push(starts, extent.end);
    code_each (at, code, extent.start, extent.end - 1) {
        enum instruction_kind kind = code_kind(code, at);
        if (kind != INSTRUCTION_PLAIN && kind != INSTRUCTION_CALL)
            vector_push(starts, at + code_size(code, at));
        if (kind == INSTRUCTION_JUMP || kind == INSTRUCTION_CONDITIONAL)
            vector_push(starts, code_target(code, at));
    }
}

static int compare_positions(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

void blocks_sort_starts(u32_vector *starts)
{
    vector_sort(starts, compare_positions);
}

struct estimate {
    const struct pgo_binary *binary;
    struct context_counts *out;
    pair_vector entries; /* for each function: its entry, and how often that block ran */
};

static void add_block(struct estimate *estimate, struct extent block, uint64_t samples)
{
    const struct code *code = &estimate->binary->code;
    uint32_t length = 0, last = block.start;
    code_each (at, code, block.start, block.end - 1) {
        length++;
        last = at;
    }
    uint64_t count = MAX(samples * SCALE / MAX(length, 1), 1);
    vector_push(&estimate->out->ranges, (struct pair_count){block.start, last, count});
    const struct func_range *own = binary_func_range(estimate->binary, block.start);
    if (own->start == block.start)
        vector_push(&estimate->entries, (struct pair_count){block.start, block.start, count});
    code_each (at, code, block.start, last) {
        enum instruction_kind kind = code_kind(code, at);
        uint32_t target =
            kind == INSTRUCTION_CALL || kind == INSTRUCTION_JUMP ? code_target(code, at) : CODE_OUTSIDE;
        const struct func_range *callee = binary_func_range(estimate->binary, target);
        if (callee && callee->start == target &&
            (kind == INSTRUCTION_CALL || callee->function != own->function))
            vector_push(&estimate->out->branches, (struct pair_count){at, target, count});
    }
}

/* Calls through pointers, and from outside, show only in how often the entry ran. */
static void add_unseen_calls(struct estimate *estimate)
{
    pair_vector *branches = &estimate->out->branches;
    vector_each (call, branches) {
        size_t count;
        vector_count_up_to(count, &estimate->entries, from, call->to);
        struct pair_count *entry = count ? &estimate->entries.items[count - 1] : NULL;
        if (entry && entry->from == call->to)
            entry->count -= MIN(entry->count, call->count);
    }
    vector_each (entry, &estimate->entries)
        if (entry->count)
            vector_push(branches, (struct pair_count){CODE_OUTSIDE, entry->from, entry->count});
}

void estimate_from_addresses(struct pgo_counts *counts, const struct pgo_binary *binary)
{
    struct estimate estimate = {binary, counts_context(counts, NULL, 0)};
    AUTO_VECTOR u32_vector starts = {0};
    const struct func_range *current = NULL;
    const struct pair_count *addresses = counts->addresses.items;
    for (size_t i = 0, next = 0; i < counts->addresses.count;) {
        const struct func_range *func = binary_func_range(binary, addresses[i].from);
        if (!func) {
            i++;
            continue;
        }
        if (func != current) {
            current = func;
            starts.count = next = 0;
            vector_push(&starts, func->end);
            vector_each (extent, &func->function->extents)
                blocks_find_starts(&binary->code, *extent, &starts);
            blocks_sort_starts(&starts);
        }
        while (starts.items[next] <= addresses[i].from)
            next++;
        uint64_t samples = 0;
        for (; i < counts->addresses.count && addresses[i].from < starts.items[next]; i++)
            samples += addresses[i].count;
        add_block(&estimate, (struct extent){starts.items[next - 1], starts.items[next]}, samples);
    }
    add_unseen_calls(&estimate);
    counts_coalesce(counts);
    vector_free(&estimate.entries);
}
