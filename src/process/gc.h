/*
 * Garbage collection for a live model: binaries that nothing maps any more, frames, and the names
 * of threads that are gone. It is for a consumer that keeps no frame and no name from one batch to the next.
 *
 * One thread calls all of these, while the workers run.
 */
#pragma once

#include "process/model.h"

/*
 * Says that samples will be named later, by a borrower, and that each has passed through a locator. A binary
 * that is no longer mapped may then give way to the names that were sampled in it: see binary/evict.h.
 */
void gc_keep_names(struct model *model, bool with_sources);

/* Keeps every object that has been sampled, if it was still mapped at a gc_epoch(). */
void gc_keep_sampled_since(struct model *model, uint64_t epoch);
uint64_t gc_epoch(const struct model *model);

/* Call this before a borrower names samples. */
void gc_prepare_loan(struct model *model);

/* Whether binaries come and go so fast that a collection should not wait for its usual time. */
bool gc_is_urgent(struct model *model);

/* Sets aside what has been out of use since the call before last. */
void gc_begin(struct model *model);

/* Frees that. Every locator must have been refreshed since gc_begin(). */
void gc_finish(struct model *model);
