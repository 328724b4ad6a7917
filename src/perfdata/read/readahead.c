#include "perfdata/read/readahead.h"

#include "base/file.h"

/* Before each block is room for the start of a record that began in the block before. */
#define HEADROOM (64 * KIB)
#define BLOCK_SIZE (CHUNK_CAPACITY - HEADROOM)

static struct chunk *remove_block(struct readahead *readahead, size_t index)
{
    struct chunk *block = readahead->blocks.items[index];
    readahead->blocks.items[index] = readahead->blocks.items[--readahead->blocks.count];
    return block;
}

/* Drops the blocks that the input has passed, and finds the one that continues it. */
static bool find_next(struct readahead *readahead, size_t *found)
{
    uint64_t offset = readahead->input->offset;
    for (size_t i = readahead->blocks.count; i--;) {
        const struct chunk *block = readahead->blocks.items[i];
        if (block->arrived && (!block->size || block->file_offset + block->size <= offset))
            chunk_free(readahead->store, remove_block(readahead, i));
    }
    for (*found = 0; *found < readahead->blocks.count; ++*found) {
        const struct chunk *block = readahead->blocks.items[*found];
        if (block->arrived && block->file_offset <= offset + HEADROOM)
            return true;
    }
    return false;
}

struct chunk *readahead_claim(struct readahead *readahead)
{
    const struct stream *input = readahead->input;
    uint64_t offset = MAX(readahead->next_offset, input->offset), end = MIN(input->limit, input->size);
    size_t index;
    if (find_next(readahead, &index) || readahead->blocks.count >= readahead->max_blocks || offset >= end)
        return NULL;
    struct chunk *block = chunk_new(readahead->store);
    block->fd = input->fd;
    block->data += HEADROOM;
    block->file_offset = offset;
    block->size = MIN(BLOCK_SIZE, end - offset);
    readahead->next_offset = offset + block->size;
    vector_push(&readahead->blocks, block);
    return block;
}

void readahead_fill(struct chunk *block)
{
    /* The splitter will meet any failure itself, and report it. */
    if (file_read_at(block->fd, block->data, block->size, block->file_offset) != (ssize_t)block->size)
        block->size = 0;
}

struct chunk *readahead_take(struct readahead *readahead)
{
    size_t index;
    if (!find_next(readahead, &index))
        return NULL;
    struct stream *input = readahead->input;
    struct chunk *chunk = remove_block(readahead, index);
    uint64_t end = chunk->file_offset + chunk->size;
    ssize_t missing = (ssize_t)(chunk->file_offset - input->offset);
    chunk->data -= missing;
    if (missing > 0 && file_read_at(chunk->fd, chunk->data, (size_t)missing, input->offset) != missing) {
        chunk_free(readahead->store, chunk);
        return NULL;
    }
    chunk->file_offset = input->offset;
    chunk->size = end - input->offset;
    stream_seek(input, end, input->limit);
    return chunk;
}
