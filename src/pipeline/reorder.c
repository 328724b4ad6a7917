#include "pipeline/reorder.h"

#include "base/sort.h"

static int compare_entries(const void *left, const void *right)
{
    const struct reorder_entry *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->offset, b->offset);
}

void reorder_sort(reorder_index *index)
{
    size_t sorted = 1;
    while (sorted < index->count && index->items[sorted - 1].time <= index->items[sorted].time)
        sorted++;
    if (sorted < index->count)
        vector_sort_by_first_word(index, compare_entries);
}

void reorder_open_run(struct reorder_run *run, const uint8_t *records, reorder_index *index)
{
    reorder_sort(index);
    run->records = records;
    run->next = index->items;
    run->end = index->count ? index->items + index->count : index->items;
}

void reorder_add(struct reorder *reorder, struct reorder_run *run, uint64_t time)
{
    uint32_t offset = run->next != run->end ? run->next->offset : 0;
    heap_push(&reorder->runs, (struct heap_item){time, run->position + offset, run});
}

bool reorder_update(struct reorder *reorder)
{
    struct reorder_run *run = reorder->runs.items[0].value;
    if (run->next == run->end) {
        heap_pop(&reorder->runs);
        return false;
    }
    reorder->runs.items[0] = (struct heap_item){run->next->time, run->position + run->next->offset, run};
    heap_sink_first(&reorder->runs);
    return true;
}
