/*
 * How samples enter a profile from many threads at once, so that those with equal keys become one.
 *
 * Each thread has a shard, where samples wait in a backlog that stays in its cache and joins the frequent
 * ones. A full backlog goes into a set that all share, which is divided by hash into parts with a lock each.
 * So memory follows the distinct samples, however many threads there are.
 */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/memory.h"

struct counts {
    uint64_t samples, period;
};

static inline void counts_add(struct counts *sum, struct counts more)
{
    sum->samples += more.samples;
    sum->period = saturating_add(sum->period, more.period);
}

/* All the samples with one set of labels and one stack. What follows the counts is its key. */
struct profile_sample {
    struct counts counts;
    uint32_t labels;
    uint32_t leaf;    /* the location that it fell in, whose self time it is */
    uint32_t depth;   /* 0 if there is no stack */
    uint32_t series;  /* see profile/moments.h; or 0 */
    uint32_t stack[]; /* the innermost first */
};

static inline size_t profile_sample_size(size_t depth)
{
    return align_up(offsetof(struct profile_sample, stack) + depth * sizeof(uint32_t), 8);
}

static inline struct bytes profile_sample_key(const struct profile_sample *sample)
{
    return bytes_of(&sample->labels, (4 + (size_t)sample->depth) * sizeof(uint32_t));
}

static inline bool profile_samples_match(const struct profile_sample *a, const struct profile_sample *b)
{
    return a->depth == b->depth && memcmp(&a->labels, &b->labels, profile_sample_key(a).size) == 0;
}

struct sample_set;

struct sample_set *sample_set_new(unsigned threads);
void sample_set_free(struct sample_set *set);

/* Frees its memory. Later samples do not join earlier ones. */
void sample_set_forget(struct sample_set *set);

/* One thread at a time. All but the first two members start as zeros. */
struct profile_shard {
    _Alignas(CACHE_LINE) struct sample_set *set;
    unsigned index;
    struct arena arena;                    /* has the samples that it was the first to add */
    VECTOR(struct profile_sample *) added; /* those, for the owner to take */

    struct buffer backlog;
    VECTOR(struct waiting_sample) waiting, by_part;
    uint32_t *recent; /* by hash: one more than an index in `waiting` */
};

/* Gives room for a sample, which is to be filled in and passed to profile_end_sample(). */
static inline struct profile_sample *profile_begin_sample(struct profile_shard *shard, size_t max_depth)
{
    return (void *)buffer_room(&shard->backlog, profile_sample_size(max_depth));
}

void profile_end_sample(struct profile_shard *shard, const struct profile_sample *sample);

/* Moves the backlog into the set. */
void profile_shard_flush(struct profile_shard *shard);

/* Frees all but its samples. */
void profile_shard_finish(struct profile_shard *shard);
