/*
 * The consumer that counts: how many samples each distinct stack got, in each context.
 *
 * Each worker fills a shard of its own. Shards are never merged: a view names the frames once, and then
 * goes over the shards in parallel.
 */
#pragma once

#include "pipeline/pipeline.h"
#include "profile/wall.h"

/* What a profile tells apart, besides the event and the place where the sample fell. */
enum profile_detail {
    PROFILE_STACKS = 1 << 0,
    PROFILE_COMM = 1 << 1,
    PROFILE_PID = 1 << 2,
    PROFILE_TID = 1 << 3,
    PROFILE_CPU = 1 << 4,
    PROFILE_BRANCHES = 1 << 5, /* count each taken branch in place of its sample */
    PROFILE_PREDICTION = 1 << 6,
    PROFILE_DATA_ADDRESS = 1 << 7,
    PROFILE_DATA_SOURCE = 1 << 8,
    PROFILE_SPAN = 1 << 9,
    PROFILE_STATE = 1 << 10, /* running, blocked or preempted */
    PROFILE_WAKER = 1 << 11,
    PROFILE_HOST = 1 << 12,
    PROFILE_FILE = 1 << 13,
};

enum prediction {
    PREDICTION_UNKNOWN,
    PREDICTION_RIGHT,
    PREDICTION_WRONG
};

/* What was not asked for is zero. It has no padding, so that it can be a table's key. */
struct context {
    const char *comm, *span, *waker, *host, *file;
    uint64_t data_source;
    uint32_t event;
    int32_t pid, tid, cpu;
    uint32_t from, to, data; /* frame ids */
    uint16_t prediction;
    uint16_t state; /* an enum wait_state: not 0 if the thread was waiting */
};

struct counts {
    uint64_t samples, period;
};

static inline void counts_add(struct counts *sum, struct counts more)
{
    sum->samples += more.samples;
    sum->period += more.period;
}

typedef VECTOR(struct counts) counts_vector;

struct recent_leaf {
    struct counts *counts;
    uint32_t context;
};

struct profile_shard {
    _Alignas(CACHE_LINE) struct table contexts;
    struct table stacks;
    counts_vector filtered_out; /* by event */
    struct wall_tally wall;

    struct context last_context;
    uint32_t last_context_index;
    VECTOR(struct recent_leaf) recent; /* by frame id */
    struct profile_backlog *backlog;
};

struct profile {
    struct consumer consumer;
    unsigned details;
    bool wants_sources; /* so that workers can load debug information while others count */
    struct model *model;
    const char *host, *file; /* of the input, for its contexts; either may be NULL */
    struct profile_shard *shards;
    unsigned shard_count;
};

struct counted_stack {
    struct counts counts;
    uint32_t context; /* an index into its shard's contexts */
    uint32_t leaf;    /* the frame that the sample fell in */
    bool truncated;
    size_t depth;           /* 0 if there is no stack */
    const uint32_t *frames; /* the innermost first */
};

void profile_open(struct profile *profile, struct model *model, unsigned details, bool wants_sources,
                  unsigned jobs);
void profile_close(struct profile *profile);

static inline struct counted_stack profile_stack(const struct profile_shard *shard, size_t index)
{
    const struct counts *counts = table_at(&shard->stacks, index);
    const uint32_t *key = table_key(&shard->stacks, counts);
    return (struct counted_stack){
        *counts, key[0] >> 1, key[1], key[0] & 1, table_key_size(counts) / sizeof *key - 2, key + 2};
}

static inline const struct context *profile_context(const struct profile_shard *shard, size_t index)
{
    return table_key(&shard->contexts, table_at(&shard->contexts, index));
}

uint32_t profile_add_context(struct profile_shard *shard, const struct context *context);

/* Adds the stacks of another profile's shard, whose contexts and frames have these numbers here. */
void profile_add_stacks(struct profile_shard *shard, const struct profile_shard *from,
                        const uint32_t *contexts, const uint32_t *frames);

/* Adds to the counts of one event, growing the vector to reach it. */
void counts_add_at(counts_vector *by_event, uint32_t event, struct counts more);
