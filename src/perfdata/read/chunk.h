/*
 * Runs of whole records on their way from the splitter to a worker.
 *
 * Chunks wait until the process model has caught up with them. Past a small budget they wait on disk: in
 * the input itself if they can be read from there again, or else in a temporary file. The dispatcher's lock
 * guards a store.
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "perfdata/read/scan.h"
#include "pipeline/pipeline.h"
#include "pipeline/reorder.h"

#define CHUNK_CAPACITY (512 * KIB)

/* Where a chunk's records are, to read them again. */
struct chunk_origin {
    const char *file;
    uint64_t offset;
    int fd;      /* or -1 */
    bool reopen; /* it can be read by opening `file` */
};

struct chunk {
    uint8_t *memory; /* NULL while it waits on disk */
    uint8_t *data;   /* its first record, within that */
    size_t size;
    uint64_t first_time, last_time; /* the earliest and latest of its records */
    uint64_t position;              /* the bytes of records before it */

    struct chunk_origin origin;
    bool rewritten; /* it was decompressed or changed, so it is not what the file holds */
    bool spooled;   /* it waits in the temporary file */
    uint64_t spool_offset;

    /* What the worker that read it ahead has found, while it had the bytes in its cache. */
    bool arrived;
    struct record_scan scan;
    bool is_indexed;
    reorder_index index;
};

typedef VECTOR(struct chunk *) chunk_vector;

struct chunk_store {
    VECTOR(uint8_t *) slabs;
    VECTOR(uint8_t *) spare;
    size_t resident;
    size_t in_use; /* how many chunks workers may be busy with, which is on top of the budget */
    int spool;     /* the temporary file, which starts as -1 */
    uint64_t spool_size;
    size_t spooled;
};

/* Frees the chunks, and then the vector. */
void chunk_free_all(struct chunk_store *store, chunk_vector *chunks);
void chunk_store_close(struct chunk_store *store);

/* An empty chunk with room for CHUNK_CAPACITY bytes. */
struct chunk *chunk_new(struct chunk_store *store);
void chunk_free(struct chunk_store *store, struct chunk *chunk);

/* Moves a chunk that has to wait out of memory, if too many are there. */
bool chunk_spill(struct chunk_store *store, struct chunk *chunk, struct error *err);

/* Gives a chunk its memory back. If that returns true, call chunk_reload(), which needs no lock. */
bool chunk_reclaim(struct chunk_store *store, struct chunk *chunk);
bool chunk_reload(struct chunk *chunk, struct error *err);

/* Reads bytes at an offset in the chunk's file. Returns how many, or -1 with errno set. */
ssize_t chunk_read(const struct chunk *chunk, void *to, size_t size, uint64_t offset);

struct batch chunk_batch(const struct chunk *chunk, const struct events *events);
