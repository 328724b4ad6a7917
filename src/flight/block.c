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
    thread_snapshots_free(&block->threads, block->model);
    vector_free(&block->entries);
    buffer_free(&block->records);
    free(block);
}

void block_index(struct block *block, const struct sample_identity *identity, size_t offset,
                 uint64_t watermark)
{
    uint32_t thread = thread_snapshots_find(&block->threads, block->model, identity, watermark);
    vector_push(&block->entries, (struct reorder_entry){identity->time, (uint32_t)offset, thread});
}

#define vector_trim(vector)                                                                      \
    ((vector)->items = memory_resize((vector)->items, (vector)->count, sizeof *(vector)->items), \
     (vector)->capacity = (vector)->count)

void block_seal(struct block *block)
{
    map_free(&block->threads.latest);
    vector_trim(&block->threads.all);
    vector_trim(&block->entries);
    block->records.capacity = block->records.size + 1;
    block->records.data = memory_resize(block->records.data, block->records.capacity, 1);
}

size_t block_size(const struct block *block)
{
    return sizeof *block + block->records.size + block->entries.count * sizeof(struct reorder_entry) +
           block->threads.all.count * sizeof(struct thread_snapshot) + block->threads.mappings_size;
}

size_t block_count_up_to(const struct block *block, uint64_t time)
{
    size_t count;
    vector_count_up_to(count, &block->entries, time, time);
    return count;
}

size_t block_count_before(const struct block *block, uint64_t time)
{
    return time ? block_count_up_to(block, time - 1) : 0;
}
