/* Records that any thread hands in, and one thread takes out in time order. */
#pragma once

#include "base/heap.h"
#include "base/thread.h"
#include "event/event.h"

struct reorder {
    const struct events *events;
    size_t limit; /* of what has arrived since the last collection; beyond it, the oldest is dropped */

    pthread_mutex_t lock;
    VECTOR(struct arrival *) arrived;
    size_t arrived_size;
    struct reorder_loss {
        uint64_t records, latest;
    } loss;

    /* The taker's own. */
    heap_vector waiting;
    size_t waiting_size;
    uint64_t serial;
    struct arrival *spent;
};

void reorder_add(struct reorder *reorder, struct bytes records);

/* Makes what has arrived ready for taking, and tells what was dropped since the last time. */
struct reorder_loss reorder_collect(struct reorder *reorder);

/* Takes the earliest record, if it is dated at or before `until`. It is valid until the next call. */
bool reorder_take(struct reorder *reorder, uint64_t until, struct record *record, uint64_t *time);

void reorder_free(struct reorder *reorder);
