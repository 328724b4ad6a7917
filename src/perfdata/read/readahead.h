/*
 * Lets workers copy a file's next blocks out of the page cache side by side, without the dispatcher's lock.
 *
 * It is only ever a shortcut: if the block that the splitter needs is not there, the splitter reads for
 * itself. So nobody waits for a worker that has lost its CPU. All but readahead_fill() need the lock.
 */
#pragma once

#include "perfdata/read/chunk.h"
#include "perfdata/read/stream.h"

struct readahead {
    struct stream *input; /* seekable */
    struct chunk_store *store;
    size_t max_blocks; /* 0 turns it off */
    uint64_t next_offset;
    chunk_vector blocks;
};

/* Returns a block to fill, or NULL if the splitter should run: its next block is there, or enough are out. */
struct chunk *readahead_claim(struct readahead *readahead);

/* Afterwards, set the block's `arrived` under the lock. */
void readahead_fill(struct chunk *block);

/* Returns a chunk whose `size` bytes continue the input, and moves the input past them; or NULL. */
struct chunk *readahead_take(struct readahead *readahead);
