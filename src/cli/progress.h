/* A bar on standard error, for work that lasts over a second. It appears only on a terminal. */
#pragma once

#include "base/thread.h"
#include "input/folder.h"

#include <stdatomic.h>

/* All zeros is no bar. */
struct progress {
    _Atomic uint64_t done; /* bytes of input; any thread may add to it */
    uint64_t total, began;
    const char *afterwards;
    bool shown;
    pthread_t thread;
    int stop; /* an eventfd */
};

/*
 * Starts a bar for reading these inputs, unless one is a stream, whose writer may be using the terminal.
 * `afterwards` says what goes on once they are read.
 */
void progress_start(struct progress *progress, const member_vector *inputs, const char *afterwards);

/* Wipes the bar off the screen. */
void progress_stop(struct progress *progress);
