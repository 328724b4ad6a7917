/*
 * What `top` does between refreshes: it gathers a capture's samples into a fading profile, in bounded memory.
 *
 * The session's controlling thread calls these functions. Another may use the browser, under the lock.
 */
#pragma once

#include "capture/capture.h"
#include "profile/live.h"
#include "view/tui/browser.h"

struct watch {
    /* For the owner to set. */
    uint64_t period; /* between refreshes, in nanoseconds */
    bool forgets;    /* each refresh shows only its own samples */
    bool no_inline;
    struct live_filter filter; /* its options */

    pthread_mutex_t lock;
    struct ranking_source source;
    struct browser browser;

    struct capture *capture;
    struct live live;
    u64_vector counted; /* by event, at the last refresh */
    uint64_t refreshed_at, harvested_at, last_gc, due;
    bool has_faded, is_in_gc;
};

void watch_open(struct watch *watch, struct capture *capture, const char *name);
void watch_close(struct watch *watch);

/* Call this when the capture is ready. The first refresh comes after `wait` nanoseconds. */
void watch_begin(struct watch *watch, uint64_t wait);

/*
 * Call this after each round, and with `last` after the session. Returns whether it was time to refresh, and
 * the profile is ready to be shown.
 */
bool watch_advance(struct watch *watch, bool last);
