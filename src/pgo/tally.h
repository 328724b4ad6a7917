/*
 * One worker's counts for one binary: how often each branch was taken, and each straight range of code ran.
 * Nothing here looks at debug information, and memory follows the distinct ranges and call stacks.
 */
#pragma once

#include "binary/code/code.h"
#include "pgo/slices.h"

enum counter_kind {
    COUNTER_FREE,
    COUNTER_RANGE,
    COUNTER_BRANCH,
    COUNTER_MISPREDICTED,
    COUNTER_ADDRESS, /* of a sample without branches */
    COUNTER_CALLER,  /* `count` is the number of the stack that is `stack` and then the call at `from` */
};

struct tally_counter {
    uint32_t stack, from, to;
    uint32_t kind : 3;
    uint32_t impossible : 1; /* a range that no execution can have run through */
    uint32_t range_id : 28;  /* in `slices` */
    uint64_t count;
};

/* The stack of what was counted without one. */
#define TALLY_NO_STACK UINT32_MAX

/* A call stack. Number 0 is the empty one. One call of CODE_OUTSIDE stands for any run of foreign frames. */
struct context_stack {
    uint32_t below, call;
};

/* Either end may be CODE_OUTSIDE, but not both. */
struct edge {
    uint32_t from, to;
    bool mispredicted;
};

/* The latest first. */
typedef VECTOR(struct edge) edge_vector;

/* All zeros is an empty tally. */
struct tally {
    struct tally_counter *slots; /* a hash table */
    size_t slot_count, count;
    VECTOR(struct context_stack) stacks;
    struct slice_ring slices; /* an address is in them as a range that ends at CODE_OUTSIDE */
};

/* These three also count in the current slice. */
void tally_address(struct tally *tally, uint32_t position, uint64_t count);
void tally_branches(struct tally *tally, const struct code *code, const edge_vector *edges, uint64_t count);

/*
 * `calls` is the stack after the latest branch, the innermost first. Each range counts under the stack that
 * it ran in.
 */
void tally_in_stacks(struct tally *tally, const struct code *code, const u32_vector *calls,
                     const edge_vector *edges, uint64_t count);

/* Adds a range, a branch or a misprediction that has no stack. */
void tally_pair(struct tally *tally, const struct code *code, enum counter_kind kind, struct edge pair,
                uint64_t count);

/* Returns the stack that is `stack` and then a call. */
uint32_t tally_push_call(struct tally *tally, uint32_t stack, uint32_t call);

/* Adds a counter from another tally, whose stack has been made in this one. */
void tally_add_counter(struct tally *tally, const struct tally_counter *counter);

/* A measure of what a profile of it would take. Each stack becomes a context, which outweighs a counter. */
static inline size_t tally_size(const struct tally *tally)
{
    return tally->count + 3 * tally->stacks.count;
}

/* Frees all but the slices. */
void tally_clear(struct tally *tally);
void tally_free(struct tally *tally);
