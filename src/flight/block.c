#include "flight/block.h"

struct block *block_new(struct model *model)
{
    struct block *block = memory_new(struct block);
    block->references = 1;
    block->model = model;
    block->earliest_begin = UINT64_MAX;
    return block;
}

void block_release(struct block *block)
{
    if (--block->references)
        return;
    thread_snapshots_free(&block->thread_snapshots, block->model);
    vector_free(&block->entries);
    buffer_free(&block->records);
    free(block);
}

void block_note(struct block *block, const struct sample_identity *identity, size_t offset, uint64_t settled)
{
    uint32_t thread_snapshot =
        thread_snapshots_find(&block->thread_snapshots, block->model, identity, settled);
    vector_push(&block->entries, (struct block_entry){identity->time, (uint32_t)offset, thread_snapshot});
}

static int compare_entries(const void *left, const void *right)
{
    const struct block_entry *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->offset, b->offset);
}

void block_sort(struct block *block)
{
    for (size_t i = 1; i < block->entries.count; i++)
        if (block->entries.items[i - 1].time > block->entries.items[i].time)
            vector_sort(&block->entries, compare_entries);
}

#define vector_trim(vector)                                                                      \
    ((vector)->items = memory_resize((vector)->items, (vector)->count, sizeof *(vector)->items), \
     (vector)->capacity = (vector)->count)

void block_seal(struct block *block)
{
    map_free(&block->thread_snapshots.latest);
    vector_trim(&block->thread_snapshots.all);
    vector_trim(&block->entries);
    block->records.capacity = block->records.size + 1;
    block->records.data = memory_resize(block->records.data, block->records.capacity, 1);
}

size_t block_size(const struct block *block)
{
    return sizeof *block + block->records.size + block->entries.count * sizeof(struct block_entry) +
           block->thread_snapshots.all.count * sizeof(struct thread_snapshot) +
           block->thread_snapshots.mappings_size;
}

size_t block_count_up_to(const struct block *block, uint64_t time)
{
    size_t count;
    vector_count_up_to(count, &block->entries, time, time);
    return count;
}
