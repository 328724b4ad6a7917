/* A priority queue, for merging things that are each in time order. One thread at a time. */
#pragma once

#include "base/memory.h"

struct heap_item {
    uint64_t time, order; /* the least time comes first, and among equal times the least order */
    void *value;
};

/* All zeros is an empty heap. items[0] is the first. */
typedef VECTOR(struct heap_item) heap_vector;

void heap_push(heap_vector *heap, struct heap_item item);
void heap_pop(heap_vector *heap);

/* Call this after making the first item later. */
void heap_sink_first(heap_vector *heap);

static inline uint64_t heap_first_time(const heap_vector *heap)
{
    return heap->count ? heap->items[0].time : UINT64_MAX;
}
