/*
 * Merges runs of records by timestamp, as perf's ordered events do. One thread at a time.
 *
 * Its users are the chunks of a file, the batches of live rings, and the blocks of a clip. Each owns its
 * runs:
 *
 *     for (struct reorder_run *run; (run = reorder_first(reorder, watermark));) {
 *         use(reorder_next_record(run));
 *         run->next++;
 *         if (!reorder_update(reorder))
 *             release(run);
 *     }
 */
#pragma once

#include "base/heap.h"
#include "event/record.h"

struct reorder_entry {
    uint64_t time;
    uint32_t offset; /* of the record */
    uint32_t tag;    /* for the owner's use */
};

typedef VECTOR(struct reorder_entry) reorder_index;

/* Sorts entries that were added in the order of their offsets. Equal times keep that order. */
void reorder_sort(reorder_index *index);

/* Records, and what is left of a sorted index of them. */
struct reorder_run {
    const uint8_t *records;
    const struct reorder_entry *next, *end;
    uint64_t position; /* records of equal time come in the order of this plus their offset */
};

/* Sorts an index, and points a run at the whole of it. */
void reorder_open_run(struct reorder_run *run, const uint8_t *records, reorder_index *index);

static inline struct record reorder_next_record(const struct reorder_run *run)
{
    return record_at(run->records + run->next->offset);
}

/* All zeros is empty. The runs are the heap's values. */
struct reorder {
    heap_vector runs;
};

/* A run may get its records as late as when it first comes up. `time` is that of its earliest, or before. */
void reorder_add(struct reorder *reorder, struct reorder_run *run, uint64_t time);

/* The run with the earliest record, if that is dated at or before the watermark. Otherwise NULL. */
static inline struct reorder_run *reorder_first(const struct reorder *reorder, uint64_t watermark)
{
    return reorder->runs.count && reorder->runs.items[0].time <= watermark ? reorder->runs.items[0].value
                                                                           : NULL;
}

/* Call this after changing the first run. If that has no record left, it is removed and false is returned. */
bool reorder_update(struct reorder *reorder);
