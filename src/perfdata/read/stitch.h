/*
 * Makes samples stand alone, so that workers can take them in any order. One thread at a time.
 *
 * A deferred callchain arrives in a later record, and is put back into its samples. A counter that was read
 * with a sample is a running total, and is replaced by its growth.
 */
#pragma once

#include "base/buffer.h"
#include "base/table.h"
#include "event/event.h"

/* All zeros is ready for use. */
struct stitcher {
    struct map deferrals; /* by thread and cookie */
    struct table totals;  /* by counter */
};

bool stitch_is_needed(const struct events *events);

/* Appends to `out` the record itself, unless it has to wait, and any samples that it completes. */
void stitch_record(struct stitcher *stitcher, const struct events *events, const struct record *record,
                   struct buffer *out);

/* The time of the earliest sample that still waits, or UINT64_MAX. Forgets chains from before `flush_time`.
 */
uint64_t stitch_earliest_waiting(struct stitcher *stitcher, uint64_t flush_time);

/* Appends the samples whose callchains never came, as they are, and frees everything. */
void stitch_finish(struct stitcher *stitcher, struct buffer *out);
