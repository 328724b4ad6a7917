#include "perfdata/read/readahead.h"

/* After each block is room for the rest of its last record. */
#define BLOCK_SIZE (CHUNK_CAPACITY - 64 * KIB)

static struct chunk *remove_block(struct readahead *readahead, size_t index)
{
    struct chunk *block = readahead->blocks.items[index];
    readahead->blocks.items[index] = readahead->blocks.items[--readahead->blocks.count];
    return block;
}

/* A block's last record may reach into the next. */
static bool is_passed(const struct readahead *readahead, const struct chunk *block)
{
    return block->origin.file != readahead->origin.file ||
           block->origin.offset + MIN(block->size, BLOCK_SIZE) <= readahead->input->offset || !block->size;
}

/* Drops the blocks that the input has passed, and finds the one that continues it. */
static bool find_next(struct readahead *readahead, size_t *found)
{
    for (size_t i = readahead->blocks.count; i--;) {
        const struct chunk *block = readahead->blocks.items[i];
        if (block->arrived && is_passed(readahead, block))
            chunk_free(readahead->store, remove_block(readahead, i));
    }
    for (*found = 0; *found < readahead->blocks.count; ++*found) {
        const struct chunk *block = readahead->blocks.items[*found];
        if (block->arrived && block->origin.offset <= readahead->input->offset)
            return true;
    }
    return false;
}

struct chunk *readahead_claim(struct readahead *readahead)
{
    const struct stream *input = readahead->input;
    size_t index;
    if (!input || find_next(readahead, &index) || readahead->blocks.count >= readahead->max_blocks)
        return NULL;
    uint64_t offset = MAX(readahead->origin.offset, input->offset), end = MIN(input->limit, input->size);
    if (offset >= end)
        return NULL;
    struct chunk *block = chunk_new(readahead->store);
    block->origin = readahead->origin;
    block->origin.offset = offset;
    block->size = MIN(CHUNK_CAPACITY, end - offset);
    readahead->origin.offset = offset + BLOCK_SIZE;
    vector_push(&readahead->blocks, block);
    return block;
}

void readahead_fill(struct chunk *block, const struct events *events)
{
    size_t own = MIN(block->size, BLOCK_SIZE), most = block->size, size = MIN(own + 2 * KIB, most);
    /* The splitter will meet any failure itself, and report it. */
    block->size = 0;
    if (chunk_read(block, block->data, size, block->origin.offset) != (ssize_t)size)
        return;
    size_t start = scan_guess_start(bytes_of(block->data, size));
    scan_begin(&block->scan, events, block->data + start);
    size_t end = start + scan_records(&block->scan, bytes_of(block->data + start, own - MIN(start, own)));

    bool is_split = end < own && end + RECORD_HEADER_SIZE <= size;
    size_t last_end = is_split ? MIN(end + record_size(block->data + end), most) : own;
    if (last_end > size && chunk_read(block, block->data + size, last_end - size,
                                      block->origin.offset + size) != (ssize_t)(last_end - size))
        return;
    if (is_split)
        scan_records(&block->scan, bytes_of(block->data + end, last_end - end));
    block->size = MAX(own, last_end);
}

struct chunk *readahead_take(struct readahead *readahead)
{
    struct stream *input = readahead->input;
    size_t index;
    if (!input || !find_next(readahead, &index))
        return NULL;
    struct chunk *chunk = remove_block(readahead, index);
    uint64_t end = chunk->origin.offset + chunk->size;
    chunk->data += input->offset - chunk->origin.offset;
    chunk->size = end - input->offset;
    stream_seek(input, end, input->limit);
    return chunk;
}
