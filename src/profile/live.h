/*
 * The consumer behind `top`: it counts stacks, and hands them over to a ledger while the workers go on.
 *
 * One controlling thread calls these functions.
 */
#pragma once

#include "profile/ledger.h"

struct live_shard {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct table stacks;
    struct buffer key;
    uint64_t lost, throttled;
};

struct live {
    struct consumer consumer;
    struct live_shard *shards;
    unsigned shard_count;

    struct map functions;           /* the ledger's number for each frame */
    struct map fresh_jit;           /* the JIT objects whose names have been read since `jit_read_at` */
    uint64_t jit_read_at, jit_cost; /* nanoseconds */

    /* Since the start, as of the last harvest. */
    u64_vector samples; /* by event */
    uint64_t lost, throttled;
};

void live_open(struct live *live, unsigned jobs);
void live_close(struct live *live);

/* Moves what has been counted into the ledger, or with NULL drops it. */
void live_harvest(struct live *live, struct ledger *ledger);

/* Call this when frames have been freed, or the ledger replaced. */
void live_forget(struct live *live);
