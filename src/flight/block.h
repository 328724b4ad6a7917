/* A run of records in time order, each with a snapshot of its thread. Histories and clips share these. */
#pragma once

#include "event/event.h"
#include "process/thread_snapshot.h"

struct block_entry {
    uint64_t time;
    uint32_t offset, thread_snapshot;
};

struct block {
    unsigned references;
    struct model *model;
    struct buffer records;
    VECTOR(struct block_entry) entries;
    struct thread_snapshots thread_snapshots;
    uint32_t serial;         /* orders records of equal time in different blocks */
    uint32_t forgotten;      /* the first so many entries are no longer in the history */
    uint64_t earliest_begin; /* of the spans that end here */
};

struct block *block_new(struct model *model);
void block_release(struct block *block);

/* Adds an entry for a record that is, or will be, at `offset`. The model is complete up to `settled`. */
void block_note(struct block *block, const struct sample_identity *identity, size_t offset, uint64_t settled);

/* Sorts entries that were noted out of order. */
void block_sort(struct block *block);

/* Gives back the room that was set aside for more. */
void block_seal(struct block *block);

size_t block_size(const struct block *block);

/* How many entries are dated at or before `time`. */
size_t block_count_up_to(const struct block *block, uint64_t time);

static inline struct record block_record(const struct block *block, const struct block_entry *entry)
{
    const uint8_t *header = block->records.data + entry->offset;
    return (struct record){load_u32(header), load_u16(header + 4), {header, record_size(header)}};
}
