/*
 * Takes a file's chunks through pipeline/reorder. One thread at a time.
 *
 * A chunk is loaded only when its first record is due, so memory follows how many chunks overlap in time:
 * about one for each ring, however long the recording.
 */
#pragma once

#include "perfdata/read/chunk.h"
#include "pipeline/filter.h"
#include "pipeline/reorder.h"

struct merge {
    struct chunk_store *store;
    uint64_t record_types;       /* to keep, besides samples */
    const struct filter *filter; /* samples outside its times may be dropped; or NULL */
    struct reorder reorder;
};

/* Takes over the chunk. */
void merge_add(struct merge *merge, struct chunk *chunk);

/* The time of the next record, or UINT64_MAX if there is none. */
uint64_t merge_next_time(const struct merge *merge);

/* Fills an empty chunk with the next records, up to and including `watermark`. */
bool merge_fill(struct merge *merge, const struct events *events, uint64_t watermark, struct chunk *out,
                struct error *err);

void merge_free(struct merge *merge);
