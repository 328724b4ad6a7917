/* All workers' counts for one binary, by calling context: what llvm-profgen calls an unsymbolized profile. */
#pragma once

#include "pgo/subject.h"
#include "pgo/tally.h"

/* A range from its first instruction to its last, or a branch. */
struct pair_count {
    uint32_t from, to;
    uint64_t count;
};

/* Once settled, sorted and without repeats. */
typedef VECTOR(struct pair_count) pair_vector;

struct context_counts {
    pair_vector ranges, branches;
    bool was_inlined;
};

enum context_kind {
    CONTEXTS_NONE,     /* there is one, and its key is empty */
    CONTEXTS_OF_SITES, /* a key is the numbers of sites, from the root to the function that ran */
    CONTEXTS_OF_CALLS, /* a key is the positions of the calls that led to it */
};

struct context_limits {
    int64_t longest_cycle; /* of recursion, to be folded into one turn; or -1 */
    int64_t deepest;       /* or -1 */
};

struct pgo_counts {
    enum context_kind kind;
    struct table contexts; /* of struct context_counts */
    pair_vector mispredicted;
    pair_vector addresses; /* of samples without branches */
};

void counts_open(struct pgo_counts *counts, enum context_kind kind);
void counts_close(struct pgo_counts *counts);

struct context_counts *counts_context(struct pgo_counts *counts, const uint32_t *key, size_t length);

static inline const uint32_t *counts_key(const struct pgo_counts *counts,
                                         const struct context_counts *context, size_t *length)
{
    *length = table_key_size(context) / sizeof(uint32_t);
    return table_key(&counts->contexts, context);
}

#define counts_each(context, counts)                                                                         \
    for (struct context_counts * context, **at_ = (struct context_counts **)(counts)->contexts.values.items; \
         at_ &&                                                                                              \
         at_ <                                                                                               \
             (struct context_counts **)(counts)->contexts.values.items + table_count(&(counts)->contexts) && \
         (context = *at_);                                                                                   \
         at_++)

/* Adds a worker's counts. With contexts, those from samples that had no stack are left out. */
void counts_add(struct pgo_counts *counts, struct subject *subject, const struct tally *tally,
                const struct context_limits *limits);

/* Call this after the last addition. */
void counts_coalesce(struct pgo_counts *counts);
void pairs_coalesce(pair_vector *pairs);

/* Folds repeats, and then keeps only the innermost frames. */
void context_shorten(u32_vector *frames, const struct context_limits *limits);

/* Cuts ranges where they overlap, and sums their counts. What lies only in ranges that count 0 is kept. */
void ranges_make_disjoint(const pair_vector *ranges, pair_vector *out);

/*
 * Adds ranges that count 0 over every function that ran, which tells a compiler that the rest of it is cold.
 */
void ranges_cover_functions(const struct subject *subject, pair_vector *ranges);
