#include "pgo/slices.h"

#include <string.h>

uint32_t range_ids_intern(struct range_ids *ranges, uint64_t ends)
{
    uintptr_t number = (uintptr_t)map_get(&ranges->ids, ends);
    if (!number) {
        vector_push(&ranges->ends, ends);
        number = ranges->ends.count;
        map_put(&ranges->ids, ends, (void *)number);
    }
    return (uint32_t)(number - 1);
}

void range_ids_free(struct range_ids *ranges)
{
    map_free(&ranges->ids);
    vector_free(&ranges->ends);
}

void slice_extend(u32_vector *slice, size_t count)
{
    while (slice->count < count)
        vector_push(slice, 0);
}

void slice_merge(u32_vector *into, u32_vector *from)
{
    for (uint32_t id = 0; id < from->count; id++)
        slice_add(into, id, from->items[id]);
    vector_free(from);
}

static void double_width(struct slice_ring *ring)
{
    u32_vector wider[SLICE_COUNT] = {0};
    uint64_t first = ring->first >> ring->shift;
    for (size_t i = 0; i < SLICE_COUNT; i++)
        slice_merge(&wider[(first + i) / 2 % SLICE_COUNT], slice_ring_at(ring, i));
    memcpy(ring->slices, wider, sizeof wider);
    ring->shift++;
}

void slice_ring_seek(struct slice_ring *ring, uint64_t moment)
{
    if (!ring->current)
        ring->first = ring->last = moment;
    uint64_t first = MIN(ring->first, moment), last = MAX(ring->last, moment);
    while ((last >> ring->shift) - (first >> ring->shift) >= SLICE_COUNT)
        double_width(ring);
    ring->first = first;
    ring->last = last;
    ring->current = &ring->slices[(moment >> ring->shift) % SLICE_COUNT];
}

void slice_ring_clear(struct slice_ring *ring)
{
    for (size_t i = 0; i < SLICE_COUNT; i++)
        vector_free(&ring->slices[i]);
    *ring = (struct slice_ring){ring->ranges};
}

void slice_ring_free(struct slice_ring *ring)
{
    slice_ring_clear(ring);
    range_ids_free(&ring->ranges);
}
