/*
 * Feeds the process model from the side-band rings, and takes hold of each binary as it is mapped.
 *
 * Any worker may call tracker_catch_up(); the lock makes it the model's one writer meanwhile. The other
 * functions are for before the workers start, unless they say otherwise.
 */
#pragma once

#include "capture/sweep.h"
#include "capture/usertrace/listener.h"

struct tracker {
    struct model *model;
    struct event_fds *event_fds;
    ring_vector *rings;
    struct listener *listener;
    uint32_t lane;
    int_vector roots; /* the processes to scan, unless all are recorded */

    pthread_mutex_t lock;
    struct buffer records; /* drained, and not yet passed on */
    size_t queued;         /* how much of that the model has */
    uint64_t latest;       /* the latest timestamp seen */
    uint64_t began_at;     /* when the last catch-up began */

    uint64_t *lost_by_ring; /* by the kernel's count */
    uint64_t told_lost;     /* by LOST records */
    struct time_range gap;  /* in which records were lost, until that is dealt with; or zeros */
    bool needs_rescan;      /* see capture/resync.h */
    uint64_t rescan_after;

    struct sweep sweep;
    struct table file_marks; /* of files that the kernel gave no build ID for */
    struct build_id vdso;
};

void tracker_open(struct tracker *tracker, struct model *model, struct event_fds *event_fds,
                  struct rings *rings, struct listener *listener);
void tracker_close(struct tracker *tracker);

/* Appends the threads whose births have been seen so far. */
void tracker_new_threads(struct tracker *tracker, int_vector *tids);

/* Describes what was there before the side-band began, as of time 0. */
void tracker_describe_start(struct tracker *tracker);

/* On return, the model knows all that any sample which was already in a ring can depend on. */
bool tracker_catch_up(struct tracker *tracker, struct worker *worker, struct error *err);

/* After the last catch-up: passes on a LOST record for those that the kernel never told of. */
bool tracker_tell_last_loss(struct tracker *tracker, struct worker *worker, struct error *err);
