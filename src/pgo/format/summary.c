#include "pgo/format/summary.h"

#define MILLION 1000000

static int compare_descending(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

static void find_cutoffs(struct summary *summary, const u64_vector *counts)
{
    static const uint32_t shares[SUMMARY_CUTOFFS] = {10000,  100000, 200000, 300000, 400000, 500000,
                                                     600000, 700000, 800000, 900000, 950000, 990000,
                                                     999000, 999900, 999990, 999999};
    uint64_t sum = 0, least = 0;
    size_t seen = 0;
    for (size_t i = 0; i < SUMMARY_CUTOFFS; i++) {
        uint64_t wanted =
            summary->total / MILLION * shares[i] + summary->total % MILLION * shares[i] / MILLION;
        while (seen < counts->count && (sum < wanted || (seen && counts->items[seen] == least))) {
            least = counts->items[seen++];
            sum = saturating_add(sum, least);
        }
        summary->cutoffs[i] = (struct cutoff){shares[i], least, seen};
    }
}

static void sum_contexts(const struct trie *trie, struct trie *functions)
{
    AUTO_VECTOR node_vector nodes = trie_list(trie);
    vector_each (node, &nodes)
        if ((*node)->present)
            node_merge(trie_child(functions, &functions->root, 0, (*node)->function), *node);
}

struct summary summary_of(const struct trie *trie)
{
    CLEANUP(trie_free) struct trie functions = {0};
    if (trie->has_contexts) {
        sum_contexts(trie, &functions);
        trie = &functions;
    }
    AUTO_VECTOR node_vector nodes = trie_list(trie);
    struct summary summary = {.functions = trie->root.children.count};
    vector_each (function, &trie->root.children)
        summary.largest_head = MAX(summary.largest_head, (*function)->head);
    AUTO_VECTOR u64_vector counts = {0};
    vector_each (node, &nodes) {
        if ((*node)->attributes & ATTRIBUTE_DUPLICATED_INTO_BASE)
            continue;
        vector_each (line, &(*node)->lines) {
            vector_push(&counts, line->count);
            summary.total = saturating_add(summary.total, line->count);
        }
    }
    vector_sort(&counts, compare_descending);
    summary.lines = counts.count;
    summary.largest = counts.count ? counts.items[0] : 0;
    find_cutoffs(&summary, &counts);
    return summary;
}

uint64_t summary_threshold(const struct summary *summary, uint32_t share)
{
    const struct cutoff *cutoff = summary->cutoffs;
    while (cutoff->share < share)
        cutoff++;
    return cutoff->least;
}
