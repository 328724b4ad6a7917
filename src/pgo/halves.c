#include "pgo/halves.h"

#include "pgo/estimate.h"

#define MAX_SLICES (2 * SLICE_COUNT)

/* The lighter half has at least one part in so many. */
#define MIN_HALF_ONE_IN 4

static void merge_lightest_neighbours(struct halves *halves)
{
    struct halves_slice *slices = halves->slices.items;
    size_t best = 0;
    for (size_t i = 1; i + 1 < halves->slices.count; i++)
        if (slices[i].weight + slices[i + 1].weight < slices[best].weight + slices[best + 1].weight)
            best = i;
    slice_merge(&slices[best].counts, &slices[best + 1].counts);
    slices[best].weight += slices[best + 1].weight;
    vector_remove(&halves->slices, best + 1);
}

/* Gives all rings the same span, and so the same slices. */
static void align_rings(struct slice_ring *const *rings, size_t count)
{
    uint64_t first = UINT64_MAX, last = 0;
    for (size_t i = 0; i < count; i++) {
        if (rings[i]->current) {
            first = MIN(first, rings[i]->first);
            last = MAX(last, rings[i]->last);
        }
    }
    for (size_t i = 0; i < count && first <= last; i++) {
        slice_ring_seek(rings[i], first);
        slice_ring_seek(rings[i], last);
    }
}

static void append_slice(struct halves *halves, struct slice_ring *const *rings, size_t count, size_t index)
{
    struct halves_slice sum = {0};
    for (size_t i = 0; i < count; i++) {
        u32_vector *slice = slice_ring_at(rings[i], index);
        const uint64_t *ends = rings[i]->ranges.ends.items;
        for (size_t id = 0; id < slice->count; id++)
            if (slice->items[id])
                slice_add(&sum.counts, range_ids_intern(&halves->ranges, ends[id]), slice->items[id]);
        vector_free(slice);
    }
    vector_each (each, &sum.counts)
        sum.weight += *each;
    if (sum.weight)
        vector_push(&halves->slices, sum);
    if (halves->slices.count > MAX_SLICES)
        merge_lightest_neighbours(halves);
}

void halves_add_input(struct halves *halves, struct slice_ring *const *rings, size_t count)
{
    align_rings(rings, count);
    for (size_t index = 0; index < SLICE_COUNT; index++)
        append_slice(halves, rings, count, index);
    for (size_t i = 0; i < count; i++)
        slice_ring_clear(rings[i]);
}

/* Sums the slices in [first, end): either their addresses or their ranges. Returns the total. */
static uint64_t sum_slices(const struct halves *halves, size_t first, size_t end, bool by_address,
                           pair_vector *out)
{
    uint64_t total = 0;
    out->count = 0;
    for (size_t id = 0; id < halves->ranges.ends.count; id++) {
        uint64_t ends = halves->ranges.ends.items[id];
        struct pair_count pair = {(uint32_t)(ends >> 32), (uint32_t)ends};
        if ((pair.to == CODE_OUTSIDE) != by_address)
            continue;
        for (size_t i = first; i < end; i++) {
            const u32_vector *counts = &halves->slices.items[i].counts;
            pair.count += id < counts->count ? counts->items[id] : 0;
        }
        total += pair.count;
        if (pair.count)
            vector_push(out, pair);
    }
    return total;
}

/* The number of slices in the first half, or 0. */
static size_t find_middle(const struct halves *halves, bool by_address)
{
    AUTO_VECTOR pair_vector scratch = {0};
    uint64_t total = sum_slices(halves, 0, halves->slices.count, by_address, &scratch);
    uint64_t before = 0, best = 0;
    size_t middle = 0;
    for (size_t i = 0; i < halves->slices.count; i++) {
        before += sum_slices(halves, i, i + 1, by_address, &scratch);
        if (MIN(before, total - before) > best) {
            best = MIN(before, total - before);
            middle = i + 1;
        }
    }
    return best >= total / MIN_HALF_ONE_IN ? middle : 0;
}

/* Replaces addresses with the blocks that a profile would estimate from them. */
static void estimate_blocks(const struct pgo_binary *binary, pair_vector *pairs)
{
    CLEANUP(counts_free) struct pgo_counts counts = COUNTS_EMPTY;
    counts.addresses = *pairs;
    counts_coalesce(&counts);
    estimate_from_addresses(&counts, binary);
    pair_vector *blocks = &counts_context(&counts, NULL, 0)->ranges;
    *pairs = *blocks;
    *blocks = (pair_vector){0};
}

/* Cuts ranges at the ends of others too, so that both come to hold the same blocks. */
static void cut_into_blocks(pair_vector *ranges, const pair_vector *others)
{
    vector_each (other, others)
        vector_push(ranges, (struct pair_count){other->from, other->to});
    ranges_make_disjoint(ranges);
}

/* Returns their total. A piece that holds only the rest of a branch's bytes is no block, and counts 0. */
static double total_of_blocks(const struct code *code, pair_vector *blocks)
{
    double total = 0;
    vector_each (block, blocks) {
        if (code_from(code, block->from) > block->to)
            block->count = 0;
        total += (double)block->count;
    }
    return total;
}

bool halves_overlap(const struct halves *halves, const struct pgo_binary *binary, bool by_address,
                    double *overlap)
{
    size_t middle = find_middle(halves, by_address);
    if (!middle)
        return false;
    AUTO_VECTOR pair_vector early = {0};
    AUTO_VECTOR pair_vector late = {0};
    sum_slices(halves, 0, middle, by_address, &early);
    sum_slices(halves, middle, halves->slices.count, by_address, &late);
    if (by_address) {
        estimate_blocks(binary, &early);
        estimate_blocks(binary, &late);
    }
    cut_into_blocks(&early, &late);
    cut_into_blocks(&late, &early);
    double early_total = total_of_blocks(&binary->code, &early);
    double late_total = total_of_blocks(&binary->code, &late);
    if (early_total == 0 || late_total == 0)
        return false;
    *overlap = 0;
    for (size_t i = 0; i < early.count; i++)
        *overlap += MIN((double)early.items[i].count / early_total, (double)late.items[i].count / late_total);
    return true;
}

void halves_free(struct halves *halves)
{
    vector_each (slice, &halves->slices)
        vector_free(&slice->counts);
    vector_free(&halves->slices);
    range_ids_free(&halves->ranges);
}
