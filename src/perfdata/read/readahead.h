/*
 * Lets workers read and scan a file's next blocks side by side, without the dispatcher's lock.
 *
 * A block has the records that start in it, and a worker guesses where the first does. It is only ever a
 * shortcut: the splitter scans again after a wrong guess, and reads for itself if the block that it needs is
 * not there. So nobody waits for a worker that has lost its CPU. All but readahead_fill() need the lock.
 */
#pragma once

#include "perfdata/read/chunk.h"
#include "perfdata/read/stream.h"

struct readahead {
    struct chunk_store *store;
    size_t max_blocks;
    struct stream *input;       /* NULL turns it off */
    struct chunk_origin origin; /* of the next block */
    chunk_vector blocks;
};

/* Returns a block to fill, or NULL if the splitter should run: its next block is there, or enough are out. */
struct chunk *readahead_claim(struct readahead *readahead);

/* Afterwards, set the block's `arrived` under the lock. */
void readahead_fill(struct chunk *block, const struct events *events);

/* Returns a chunk whose `size` bytes continue the input, and moves the input past them; or NULL. */
struct chunk *readahead_take(struct readahead *readahead);
