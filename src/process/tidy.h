/*
 * Frees what piles up in a live model over days: binaries that nothing maps any more, frames, and the names
 * of threads that are gone. It is for a consumer that keeps no frame and no name from one batch to the next.
 *
 * One thread calls both functions in turn, while the workers run.
 */
#pragma once

#include "process/model.h"

/* Sets aside what has been out of use since the call before last. */
void tidy_begin(struct model *model);

/* Frees that. Every locator must have been refreshed since tidy_begin(). */
void tidy_finish(struct model *model);
