/*
 * The kernel has no record for munmap(). This finds what processes have unmapped by reading /proc/PID/maps,
 * and takes it out of the model. For the model's writer.
 *
 * Only a process that has mapped a lot is scanned, and less and less often once it stops.
 */
#pragma once

#include "process/model.h"

/* All zeros is ready for use. */
struct unmaps {
    struct map processes; /* by pid */
    int_vector scanned;
    uint64_t due;
};

void unmaps_free(struct unmaps *unmaps);

/* Call this for each MMAP2 record. */
void unmaps_note_mapping(struct unmaps *unmaps, const struct sideband_mmap *mmap);

/* Reads what is mapped in the processes that are due: code, or with `data` all. Returns whether any was. */
bool unmaps_scan(struct unmaps *unmaps, struct model *model, bool data);

/* Removes what was neither found by the scan nor noted since. The model is at `time`, after the scan. */
void unmaps_apply(struct unmaps *unmaps, struct model *model, uint64_t time);
