/*
 * Puts the records of a file's chunks in time order, for a consumer that needs that.
 *
 * Under the dispatcher's lock, only a cut is made: a slice of each chunk's sorted index, up to one moment.
 * The worker that takes the cut merges its slices.
 */
#pragma once

#include "perfdata/read/chunk.h"

/* What is left of a chunk, or a slice of it. */
struct chunk_run {
    struct reorder_run run;
    struct shared_chunk *shared;
};

typedef VECTOR(struct chunk_run) chunk_run_vector;

struct interleaver {
    struct chunk_store *store;
    const struct pipeline *pipeline;
    heap_vector waiting; /* chunks, by their first time; so only about one for each ring need be in memory */
    chunk_run_vector begun;
};

/* One worker's. All zeros is an empty one. */
struct interleaved {
    chunk_run_vector slices;
    struct reorder reorder;
    struct buffer records;
};

void interleaver_add(struct interleaver *interleaver, struct chunk *chunk);
void interleaver_close(struct interleaver *interleaver);

/* No record that is left is older than this. */
uint64_t interleaver_first_time(const struct interleaver *interleaver);

/* Indexes the records that the consumer wants, and checks them while their place is known. Needs no lock. */
bool interleaver_index(const struct interleaver *interleaver, struct chunk *chunk, struct batch batch,
                       struct error *err);

/* Gives an empty `cut` the next records, up to and including the watermark, if there are any. */
bool interleaver_cut(struct interleaver *interleaver, const struct events *events, uint64_t watermark,
                     struct interleaved *cut, struct error *err);

/* Empties a cut whose batch is done with. */
void interleaver_release(struct interleaver *interleaver, struct interleaved *cut);

/* These need no lock. */
uint64_t interleaved_first_time(const struct interleaved *cut);
struct batch interleaved_merge(struct interleaved *cut, const struct events *events);
void interleaved_free(struct interleaved *cut);
