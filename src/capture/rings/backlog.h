/*
 * Takes records out of a ring before anything is done with them, so that the ring can still be emptied while
 * its worker waits for a file.
 *
 * The ring's worker takes batches. Any thread may relieve the ring, by moving records to the backlog, from
 * which the worker then gets them first. The lock is held only to copy memory.
 */
#pragma once

#include "base/thread.h"
#include "event/event.h"
#include "event/ring.h"

/* A batch stays in the CPU's cache. */
#define BACKLOG_BATCH_SIZE (512 * KIB)

struct cpu_ring;

/* All zeros is empty. */
struct backlog {
    /* For the ring's owner to set, if its samples have stack copies whose unused part can be dropped. */
    const struct events *events;    /* that they are of */
    const struct event *only_event; /* or else, all are of this one */

    pthread_mutex_t lock;
    VECTOR(struct backlog_batch) batches;
    size_t size;
    uint64_t taken;          /* the worker has had the records before this position */
    uint64_t due;            /* and is to have those before this one */
    uint64_t full_at;        /* the head, when the ring last had no room for a sample */
    _Atomic uint64_t newest; /* where the last record to leave such a ring began */
    struct buffer current;
};

/* The most memory that may stand in for one of `count` rings of that size. */
size_t backlog_limit(size_t ring_size, size_t count);

/* Whether a ring is filling up. */
bool backlog_is_needed(const struct ring *ring);

/* Makes all that has been written so far due. Returns whether the worker has yet to take any of it. */
bool backlog_begin(struct cpu_ring *owner);

/* Returns the next records that are due, or none. They stay valid until the next call. */
struct bytes backlog_take(struct cpu_ring *owner);

/* Empties the ring if it is filling up, as far as the backlog stays within `limit` bytes. */
void backlog_relieve(struct cpu_ring *owner, size_t limit);

/* Whether the ring was full after its last record, so that the kernel had no room to tell of a loss. */
bool backlog_ended_full(struct cpu_ring *owner);

void backlog_free(struct backlog *backlog);
