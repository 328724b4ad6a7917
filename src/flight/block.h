/* Records indexed by time, each with a snapshot of its thread. Histories and clips share blocks. */
#pragma once

#include "event/event.h"
#include "pipeline/reorder.h"
#include "process/thread_snapshot.h"

struct block {
    unsigned references;
    struct model *model;
    struct buffer records;
    reorder_index entries; /* a tag is an index into `threads` */
    struct thread_snapshots threads;
    uint32_t serial;         /* orders records of equal time in different blocks */
    uint32_t forgotten;      /* the first so many entries are no longer in the history */
    uint64_t earliest_begin; /* of the spans that end here */
};

struct block *block_new(struct model *model);
void block_release(struct block *block);

/* Adds an entry for a record that is, or will be, at `offset`. The model is complete up to `watermark`. */
void block_index(struct block *block, const struct sample_identity *identity, size_t offset,
                 uint64_t watermark);

/* Gives back the room that was set aside for more. */
void block_seal(struct block *block);

size_t block_size(const struct block *block);

/* How many entries are dated before `time`, and at or before it. */
size_t block_count_before(const struct block *block, uint64_t time);
size_t block_count_up_to(const struct block *block, uint64_t time);
