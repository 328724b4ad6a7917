/*
 * The consumer behind `top`. Workers count stacks of frames, and while they go on, those are named and moved
 * into a flat profile whose weights fade. One controlling thread calls these functions.
 */
#pragma once

#include "pipeline/pipeline.h"
#include "profile/live_filter.h"

/* Counts in the profile are multiplied by this, so that they can fade by fractions. */
#define LIVE_SCALE 1024

struct live {
    struct consumer consumer;
    struct live_shard *shards;
    unsigned shard_count;
    bool with_inlines;
    const struct live_filter *filter;
    struct profile profile; /* it owns its names, so it outlasts the process model's */

    struct objects *readers;        /* of DWARF, borrowing from the workers' objects; or NULL */
    struct map frames;              /* where each one's calls start in `calls` */
    live_call_vector calls;         /* for a frame, those that are inlined and then its function */
    struct map fresh_jit;           /* the JIT objects whose names have been read since `jit_read_at` */
    uint64_t jit_read_at, jit_cost; /* nanoseconds */

    /* Since the start, as of the last harvest. */
    u64_vector samples; /* by event */
    uint64_t lost, throttled;
};

void live_open(struct live *live, unsigned jobs, bool with_inlines, const struct live_filter *filter);
void live_close(struct live *live);

/* Moves what has been counted into the profile, or else drops it. */
void live_harvest(struct live *live, bool keep);

/* Multiplies every weight. A sample that has faded away has none. */
void live_fade(struct live *live, double factor);

/*
 * If most samples have faded away, makes the profile anew without them, and returns true. The caller then
 * closes the `old` one.
 */
bool live_compact(struct live *live, struct profile *old);

/* Call this when frames have been freed. */
void live_forget_frames(struct live *live);
