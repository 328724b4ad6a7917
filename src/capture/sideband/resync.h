/*
 * Synthesizes the side-band that keeps names right after some was lost. For the model's writer.
 *
 * A lost record can be about any thread, so every mapping and thread name is retracted from the moment of the
 * loss until /proc has been read again. A retraction is an MMAP2 of "[unknown]", or a COMM of ":TID". perf
 * follows both.
 */
#pragma once

#include "event/event.h"
#include "pipeline/filter.h"
#include "process/model.h"

/* Retracts all that the model knows of user code, as of the stamp's time. */
void resync_retract_all(struct model *model, struct sideband_stamp stamp, struct buffer *out);

/*
 * Retracts what each MMAP2 and COMM dated within `range` says: from the stamp's time, or if that is 0, from
 * just after the record's own.
 */
void resync_retract_records(const struct events *events, struct bytes records, struct time_range range,
                            struct sideband_stamp stamp, struct buffer *out);

/*
 * Synthesizes the model's processes again from /proc, with their descendants or with all others, and ends the
 * threads that have gone.
 */
void resync_rescan(struct model *model, bool all_processes, struct sideband_stamp stamp, struct buffer *out);
