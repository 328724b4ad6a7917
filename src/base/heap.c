#include "base/heap.h"

static bool is_before(const struct heap_item *a, const struct heap_item *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

void heap_push(heap_vector *heap, struct heap_item item)
{
    vector_push(heap, item);
    size_t at = heap->count - 1;
    for (; at && is_before(&item, &heap->items[(at - 1) / 2]); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = item;
}

void heap_sink_first(heap_vector *heap)
{
    struct heap_item *items = heap->items, item = items[0];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && is_before(&items[child + 1], &items[child]);
        if (!is_before(&items[child], &item))
            break;
        items[at] = items[child];
    }
    items[at] = item;
}

void heap_pop(heap_vector *heap)
{
    heap->items[0] = heap->items[--heap->count];
    if (heap->count)
        heap_sink_first(heap);
}
