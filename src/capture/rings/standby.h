/*
 * Threads that empty the rings of a worker which is held up: by a binary that is slow to open or to page in,
 * by a write, or by a lock that another holds across one of those. They touch no file, and take no such lock.
 *
 * A worker sets a timer for as long as it is away from its rings, so they sleep while all goes well.
 */
#pragma once

#include "capture/capture.h"

/* For the controlling thread, once the capture has its number of workers. */
struct standby *standby_open(struct capture *capture, struct error *err);
void standby_close(struct standby *standby);

/* The same, around the workers' lives. Stop it even if it failed to start. */
bool standby_start(struct standby *standby, struct error *err);
void standby_stop(struct standby *standby);

/* For each worker, around all that it does with records. */
void standby_arm(struct standby *standby, unsigned worker);
void standby_disarm(struct standby *standby, unsigned worker);
