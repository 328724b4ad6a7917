/* The boxes of a flame graph: a call tree, grown from its heaviest calls to its lightest up to a limit. */
#pragma once

#include "profile/call_tree.h"
#include "profile/compare/threads.h"

/* These stand in for a function. */
#define FLAME_ALL NO_ID
#define FLAME_PRUNED (NO_ID - 1) /* all the calls from one box that were too small to keep */

/* A bucket holds the samples of one thread, on one side, that either wait or run. */
#define FLAME_BUCKETS_OF_THREAD 4

struct flame_buckets {
    const struct comparison *comparison;
    struct thread_list threads;
    size_t count;
};

void flame_buckets_open(struct flame_buckets *buckets, const struct comparison *comparison,
                        size_t max_threads);
uint32_t flame_bucket_of(const void *buckets, const struct profile_sample *sample);

static inline enum side flame_bucket_side(uint32_t bucket)
{
    return bucket >> 1 & 1;
}

static inline bool flame_bucket_waits(uint32_t bucket)
{
    return bucket & 1;
}

struct flame_share {
    uint32_t bucket;
    struct counts counts;
};

struct flame_box {
    uint32_t function, parent, depth;
    uint32_t first_share, share_count; /* of the stacks that end here */
    float standard_error;              /* of its change, from change_standard_error() */
};

struct flame {
    const struct flame_buckets *buckets;
    struct call_tree tree;
    VECTOR(struct flame_node) nodes;

    uint64_t heaviest_pruned;       /* over both sides; or 0 if nothing is pruned */
    VECTOR(struct flame_box) boxes; /* the root first; then each before its children */
    VECTOR(struct flame_share) shares;
};

struct flame_limits {
    size_t boxes;
    uint32_t depth;
    uint64_t min_weight; /* of a box, over both sides */
};

/* An inverted graph starts from the leaves. */
void flame_open(struct flame *flame, const struct flame_buckets *buckets, bool inverted,
                struct flame_limits limits);
void flame_close(struct flame *flame);

/* Lists the boxes again, without those under a higher limit. */
void flame_prune(struct flame *flame, uint64_t min_weight);

/* The share of the new side whose stacks end in a pruned box. */
double flame_pruned_share(const struct flame *flame);
