/*
 * The last events of threads that block inside an interval for longer than a history lasts. They say where a
 * stalled thread is, and would be gone by the end of the watch. For the history's controlling thread.
 */
#pragma once

#include "flight/history.h"
#include "latency/finder.h"

/* All zeros but for the limit is ready for use. */
struct sleepers {
    size_t max_size, size;
    struct map by_thread;
};

/* Takes the identity of every record but side-band, in time order. */
void sleepers_take(struct sleepers *sleepers, const struct sample_identity *identity);

/*
 * Cuts clips for those whose last event is older than `before`. Call it before the history drops that event.
 * The history still has every record from `oldest` on.
 */
void sleepers_update(struct sleepers *sleepers, struct history *history, const struct finder *finder,
                     uint64_t oldest, uint64_t before);

/*
 * Adds the clip of a window's thread, if there is one, and if that and the history from `oldest` on miss none
 * of its later events. Returns the time from which the window's events are all there.
 */
uint64_t sleepers_add_clip(const struct sleepers *sleepers, const struct window *window, uint64_t oldest,
                           struct clip *clip);

void sleepers_free(struct sleepers *sleepers);
