/*
 * Finds the mappings that processes have unmapped, which the kernel never tells, and takes them out of the
 * model. For the model's writer.
 *
 * Only a process that has mapped a lot is looked at, and less and less often once it stops.
 */
#pragma once

#include "process/model.h"

/* All zeros is ready for use. */
struct sweep {
    struct map processes; /* by pid */
    int_vector surveyed;
    uint64_t due;
};

void sweep_free(struct sweep *sweep);

/* Call this for each MMAP2 record. */
void sweep_note_mapping(struct sweep *sweep, const struct sideband_mmap *mmap);

/* Reads what is mapped in the processes that are due: code, or with `data` all. Returns whether any was. */
bool sweep_survey(struct sweep *sweep, struct model *model, bool data);

/* Removes what was neither found by the survey nor noted since. The model is at `time`, after the survey. */
void sweep_finish(struct sweep *sweep, struct model *model, uint64_t time);
