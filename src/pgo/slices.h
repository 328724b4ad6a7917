/*
 * How often each range ran in each slice of one input, as one worker saw it.
 *
 * A moment is a time, or an offset in the input. Slices are aligned, and their width is the least power of
 * two with which they span all moments. So they do not depend on the order in which samples come.
 */
#pragma once

#include "base/map.h"
#include "base/memory.h"

#define SLICE_COUNT 32

/* Numbers ranges from 0. All zeros is an empty set. */
struct range_ids {
    struct map ids;  /* each plus one */
    u64_vector ends; /* by ID: the first position, and under it the last */
};

uint32_t range_ids_intern(struct range_ids *ranges, uint64_t ends);
void range_ids_free(struct range_ids *ranges);

/* A slice is counts by range ID, which saturate. Those beyond its end are 0. */
void slice_extend(u32_vector *slice, size_t count);

static inline void slice_add(u32_vector *slice, uint32_t id, uint64_t count)
{
    if (unlikely(id >= slice->count))
        slice_extend(slice, (size_t)id + 1);
    slice->items[id] = (uint32_t)MIN(saturating_add(slice->items[id], count), UINT32_MAX);
}

/* Frees `from`. */
void slice_merge(u32_vector *into, u32_vector *from);

/* All zeros is an empty ring. */
struct slice_ring {
    struct range_ids ranges;
    u32_vector slices[SLICE_COUNT];
    u32_vector *current; /* NULL while it has seen no moment */
    uint64_t first, last;
    unsigned shift; /* of a slice's width */
};

/* Makes the slice of a moment the current one. */
void slice_ring_seek(struct slice_ring *ring, uint64_t moment);

/* The slices in order, from 0 to SLICE_COUNT - 1. */
static inline u32_vector *slice_ring_at(struct slice_ring *ring, size_t index)
{
    return &ring->slices[((ring->first >> ring->shift) + index) % SLICE_COUNT];
}

/* Empties it for another input. Ranges keep their IDs. */
void slice_ring_clear(struct slice_ring *ring);
void slice_ring_free(struct slice_ring *ring);
