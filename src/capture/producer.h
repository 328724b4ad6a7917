/*
 * Whatever adds records to a capture beside the kernel's samples, such as off-CPU waits.
 *
 * A producer embeds this struct in its own. Worker 0 drains it. The other functions are called by the
 * controlling thread, unless they say otherwise. All but open() and close() may be NULL.
 */
#pragma once

#include "pipeline/pipeline.h"

struct producer {
    /*
     * Called once the user's events are planned, and before any is opened or has its ring. It may add events
     * with event_fds_add(), and open rings for them.
     */
    bool (*open)(struct producer *producer, struct error *err);

    /* Frees it, even if it was never opened. */
    void (*close)(struct producer *producer);

    /* Called just after the events are enabled, or are left for the command's exec to enable. */
    void (*start)(struct producer *producer);

    /* Called once the workers have finished. */
    void (*stop)(struct producer *producer);

    /* Hands its records to capture_deliver(). After the `last` call there is no other. */
    bool (*drain)(struct producer *producer, struct worker *worker, bool last, struct error *err);

    /* For worker 0: the milliseconds until it should be drained again, at most `longest`. */
    int (*timeout)(struct producer *producer, int longest);

    /* For any worker: a COMM, FORK or EXIT record, which the model has yet to apply. */
    void (*see_task)(struct producer *producer, const struct record *record, uint64_t time);

    /* For any worker: the MMAP2 record of an executable mapping. */
    void (*see_mapping)(struct producer *producer, const struct sideband_mmap *mmap);

    /* Called on both sides of a stop by job control, so that no thread of the target is left stopped. */
    void (*pause)(bool paused);

    /* At most one producer takes what is due from a sample ring's backlog, on the ring's own worker. */
    bool (*read_samples)(struct producer *producer, struct worker *worker, uint32_t ring, struct error *err);

    /* For one that opens events on whole CPUs by itself: that CPU has come online, and has none. */
    void (*reopen)(struct producer *producer, int cpu);

    /* After start(): the user's first event has been disabled, or enabled. */
    void (*mute)(struct producer *producer, bool muted);

    struct capture *capture; /* set before open() */
    int_vector fds;          /* for open() to fill: descriptors that wake worker 0 when they are readable */
    const char *caveat;      /* for open() to set, if the user should know that something will be missing */
};
