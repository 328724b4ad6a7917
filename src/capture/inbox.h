/* Records that any thread hands in, and one thread takes out in time order. */
#pragma once

#include "base/heap.h"
#include "base/thread.h"
#include "event/event.h"

struct inbox {
    const struct events *events;
    size_t limit; /* of what has arrived since the last collection; beyond it, the oldest is dropped */

    pthread_mutex_t lock;
    VECTOR(struct arrival *) arrived;
    size_t arrived_size;
    struct inbox_loss {
        uint64_t records, latest;
    } loss;

    /* The taker's own. */
    heap_vector waiting;
    size_t waiting_size;
    uint64_t serial;
    struct arrival *spent;
};

void inbox_add(struct inbox *inbox, struct bytes records);

/* Makes what has arrived ready for taking, and tells what was dropped since the last time. */
struct inbox_loss inbox_collect(struct inbox *inbox);

/* Takes the earliest record, if it is dated at or before `until`. It is valid until the next call. */
bool inbox_take(struct inbox *inbox, uint64_t until, struct record *record, uint64_t *time);

void inbox_free(struct inbox *inbox);
