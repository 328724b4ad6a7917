#include "perfdata/read/chunk.h"

#include "base/file.h"

#include <errno.h>

/* A slab is one huge page, so its chunks cost one page fault between them. */
#define SLAB_SIZE (2 * MIB)

/* Reading again from the page cache is cheap. Writing a temporary file is not. */
#define BUDGET_IF_REREADABLE (8 * MIB / CHUNK_CAPACITY)
#define BUDGET_OTHERWISE (32 * MIB / CHUNK_CAPACITY)

void chunk_store_close(struct chunk_store *store)
{
    vector_each (slab, &store->slabs)
        free(*slab);
    vector_free(&store->slabs);
    vector_free(&store->spare);
    file_close(&store->spool);
}

static uint8_t *take_memory(struct chunk_store *store)
{
    if (!store->spare.count) {
        uint8_t *slab = memory_large(SLAB_SIZE);
        vector_push(&store->slabs, slab);
        for (size_t at = 0; at < SLAB_SIZE; at += CHUNK_CAPACITY)
            vector_push(&store->spare, slab + at);
    }
    store->resident++;
    return store->spare.items[--store->spare.count];
}

static void return_memory(struct chunk_store *store, struct chunk *chunk)
{
    if (!chunk->memory)
        return;
    vector_push(&store->spare, chunk->memory);
    store->resident--;
    chunk->memory = chunk->data = NULL;
    scan_free(&chunk->scan);
    vector_free(&chunk->index);
    chunk->is_indexed = false;
}

struct chunk *chunk_new(struct chunk_store *store)
{
    struct chunk *chunk = memory_new(struct chunk);
    *chunk = (struct chunk){.first_time = UINT64_MAX, .origin.fd = -1};
    chunk->memory = chunk->data = take_memory(store);
    return chunk;
}

void chunk_free(struct chunk_store *store, struct chunk *chunk)
{
    if (!chunk)
        return;
    return_memory(store, chunk);
    if (chunk->spooled && --store->spooled == 0)
        store->spool_size = 0;
    free(chunk);
}

void chunk_free_all(struct chunk_store *store, chunk_vector *chunks)
{
    vector_each (chunk, chunks)
        chunk_free(store, *chunk);
    vector_free(chunks);
}

bool chunk_spill(struct chunk_store *store, struct chunk *chunk, struct error *err)
{
    bool rereadable = chunk->origin.fd >= 0 || chunk->origin.reopen;
    if (!chunk->data ||
        store->resident <= store->in_use + (rereadable ? BUDGET_IF_REREADABLE : BUDGET_OTHERWISE))
        return true;
    if (!rereadable) {
        if (store->spool < 0)
            store->spool = file_open_temporary();
        if (store->spool < 0 ||
            !file_write_at(store->spool, bytes_of(chunk->data, chunk->size), store->spool_size))
            return error_system(err, errno,
                                "%s: cannot hold records in a temporary file (TMPDIR chooses where)",
                                chunk->origin.file);
        chunk->origin.fd = store->spool;
        chunk->spooled = true;
        chunk->spool_offset = store->spool_size;
        store->spool_size += chunk->size;
        store->spooled++;
    }
    return_memory(store, chunk);
    return true;
}

bool chunk_reclaim(struct chunk_store *store, struct chunk *chunk)
{
    if (chunk->data)
        return false;
    chunk->memory = chunk->data = take_memory(store);
    return true;
}

ssize_t chunk_read(const struct chunk *chunk, void *to, size_t size, uint64_t offset)
{
    if (!chunk->origin.reopen)
        return file_read_at(chunk->origin.fd, to, size, offset);
    /* A directory can have more files than we may keep open. */
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, chunk->origin.file, 0, NULL);
    return fd < 0 ? -1 : file_read_at(fd, to, size, offset);
}

bool chunk_reload(struct chunk *chunk, struct error *err)
{
    uint64_t offset = chunk->spooled ? chunk->spool_offset : chunk->origin.offset;
    ssize_t got = chunk_read(chunk, chunk->data, chunk->size, offset);
    if (got == (ssize_t)chunk->size) {
        if (chunk->spooled)
            (void)fallocate(chunk->origin.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, got);
        return true;
    }
    if (got < 0)
        return error_system(err, errno, "%s: cannot read at offset %llu", chunk->origin.file,
                            (unsigned long long)chunk->origin.offset);
    return error_set(err, "%s: at offset %llu: the file shrank while it was being read", chunk->origin.file,
                     (unsigned long long)chunk->origin.offset);
}

struct batch chunk_batch(const struct chunk *chunk, const struct events *events)
{
    return (struct batch){.records = bytes_of(chunk->data, chunk->size),
                          .events = events,
                          .position = chunk->last_time,
                          .counter_steps = true,
                          .file = chunk->origin.file,
                          .file_offset = chunk->origin.offset,
                          .rewritten = chunk->rewritten};
}
