/*
 * Makes the size of each CPU's stack copies follow what its samples need, where the rings are too small for
 * the largest.
 *
 * An open event's size is fixed. So the event has a descriptor for each rung of the ring's ladder
 * (capture/rings/copy_ladder.h), of which one is enabled and connected to the ring. A file lists the ids of
 * all as the one event's.
 */
#pragma once

#include "capture/event_fds.h"

/*
 * Gives the sample rings their ladders, if the events and the limit on descriptors allow it. Call it before
 * the events' copies are fitted to the rings.
 */
void copy_sizes_plan(const struct event_fds *event_fds);

/* For the worker of a ring with a ladder, each time that it has looked for samples, even in vain. */
void copy_sizes_follow(struct event_fds *event_fds, struct cpu_ring *ring, const struct copy_needs *needs,
                       uint64_t lost);
