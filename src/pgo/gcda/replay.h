/* Replays a binary's branches on the flow graphs in gcc's notes, which gives the counts that -fprofile-use
 * reads. */
#pragma once

#include "pgo/counts.h"
#include "pgo/gcda/notes.h"

/* Of the branches and calls that were counted. */
struct replay_stats {
    uint64_t total, without_notes;
    const struct name *hottest_without_notes;
};

/* Adds to the counts of arcs, which then need flow_repair(), and marks the functions that are linked. */
struct replay_stats replay_counts(struct notes *notes, struct pgo_binary *binary, struct pgo_counts *counts);
