/*
 * Portraits: threads as they were at some time, kept for as long as someone likes. A portrait holds on to its
 * mappings, and so to their binaries, after the model has retired them. One thread at a time.
 */
#pragma once

#include "process/model.h"

#define PORTRAIT_NAME_SIZE 48

struct portrait {
    struct task task;                                                /* without its comm */
    char name[PORTRAIT_NAME_SIZE], process_name[PORTRAIT_NAME_SIZE]; /* the second may be empty */
};

struct portrait portrait_take(struct model *model, int32_t pid, int32_t tid, uint64_t time);

/* A copy that holds on to nothing, and can still introduce the thread. */
struct portrait portrait_without_mappings(struct portrait portrait);

/* Lets go of the mappings, and leaves such a copy. */
void portrait_release(struct portrait *portrait, struct model *model);

/* All zeros is an empty set. */
struct portraits {
    VECTOR(struct portrait) all;
    struct map latest;    /* by tid: an index plus one */
    size_t mappings_size; /* of what changed from one portrait of a thread to its next */
};

/* The index of a thread's portrait, which is added if need be. The model is complete up to `settled`. */
uint32_t portraits_find(struct portraits *portraits, struct model *model,
                        const struct sample_identity *identity, uint64_t settled);

/* Adds every thread that is alive at a time. */
void portraits_add_all(struct portraits *portraits, struct model *model, uint64_t time);

void portraits_free(struct portraits *portraits, struct model *model);
