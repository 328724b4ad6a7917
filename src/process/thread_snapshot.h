/*
 * Snapshots of threads as they were at some time, with their names and mappings. A snapshot keeps
 * its mappings, and so to their binaries, after the model has retired them. One thread at a time.
 */
#pragma once

#include "process/model.h"

#define THREAD_SNAPSHOT_NAME_SIZE 48

struct thread_snapshot {
    struct task task; /* without its comm */
    char name[THREAD_SNAPSHOT_NAME_SIZE],
        process_name[THREAD_SNAPSHOT_NAME_SIZE]; /* the second may be empty */
};

struct thread_snapshot thread_snapshot_take(struct model *model, int32_t pid, int32_t tid, uint64_t time);

/* A copy that keeps no mappings or arguments, and still has the names. */
struct thread_snapshot thread_snapshot_without_mappings(struct thread_snapshot thread);

/* Lets go of the mappings, and leaves such a copy. */
void thread_snapshot_release(struct thread_snapshot *thread, struct model *model);

/* All zeros is an empty set. */
struct thread_snapshots {
    VECTOR(struct thread_snapshot) all;
    struct map latest;    /* by tid: an index plus one */
    size_t mappings_size; /* of what changed from one snapshot of a thread to its next */
};

/* The index of a thread's snapshot, which is added if need be. The model is complete up to `watermark`. */
uint32_t thread_snapshots_find(struct thread_snapshots *set, struct model *model,
                               const struct sample_identity *identity, uint64_t watermark);

/* Adds every thread that is alive at a time. */
void thread_snapshots_add_all(struct thread_snapshots *set, struct model *model, uint64_t time);

void thread_snapshots_free(struct thread_snapshots *set, struct model *model);
