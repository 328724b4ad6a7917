/* All workers' counts for one binary, by calling context: what llvm-profgen calls an unsymbolized profile. */
#pragma once

#include "pgo/binary.h"
#include "pgo/options.h"
#include "pgo/tally.h"

/* A range from its first instruction to its last, or a branch. */
struct pair_count {
    uint32_t from, to;
    uint64_t count;
};

typedef VECTOR(struct pair_count) pair_vector;

/*
 * For a binary with pseudo probes, the key is the positions of the calls that led to the context. For any
 * other it is the numbers of sites, from the root to the function that ran.
 */
struct context_counts {
    const uint32_t *key;
    size_t length;
    pair_vector ranges, branches;
    bool was_inlined;
};

struct pgo_counts {
    struct table contexts; /* of struct context_counts */
    bool has_contexts;     /* otherwise there is only one, whose key is empty */
    pair_vector mispredicted;
    pair_vector addresses; /* of samples without branches */
};

#define COUNTS_EMPTY ((struct pgo_counts){TABLE_OF(struct context_counts)})
void counts_free(struct pgo_counts *counts);

/* Adds the context if it is new. */
struct context_counts *counts_context(struct pgo_counts *counts, const uint32_t *key, size_t length);

#define counts_each(context, counts) table_each (struct context_counts, context, &(counts)->contexts)

/* Adds the tally of a tally_sum. With contexts, those from samples that had no stack are left out. */
void counts_add_tally(struct pgo_counts *counts, struct pgo_binary *binary, const struct tally *tally,
                      const struct pgo_options *options);

/* These sort the pairs, and sum those that are equal. */
void counts_coalesce(struct pgo_counts *counts);
void pairs_coalesce(pair_vector *pairs);

/* In sorted pairs, the index of the first that is from a position or from a later one. */
size_t pairs_first_from(const pair_vector *pairs, uint32_t position);

/* Sets `sampled` in each function that the counts touch. */
void counts_mark_sampled(const struct pgo_counts *counts, struct pgo_binary *binary);

/*
 * Appends the site of a call, after those of the calls that it was inlined at. A call without a line or a
 * probe empties the context, since a compiler cannot inline through it.
 */
void context_push_call(struct pgo_binary *binary, u32_vector *sites, struct debug_loc call);

/* Ends a context in the code that ran, and shortens what leads to it. */
void context_push_leaf(struct pgo_binary *binary, u32_vector *sites, const struct inline_scope *scope,
                       const struct pgo_options *options);

/* Folds recursion, and then keeps only the innermost frames. */
void context_shorten(u32_vector *frames, const struct pgo_options *options);

/* Cuts ranges where they overlap, and sums their counts. What lies only in ranges that count 0 is kept. */
void ranges_make_disjoint(pair_vector *ranges);

/* Adds ranges that count 0 over each function that ran, which tells a compiler that the rest is cold. */
void ranges_cover_functions(const struct pgo_binary *binary, pair_vector *ranges);

/* How often each instruction was followed by the next one, counting a call that returned. */
pair_vector counts_find_onward(const struct code *code, const struct context_counts *counts);
