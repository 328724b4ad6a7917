/*
 * Records sched:sched_waking on every CPU, since a waker may be any task or an interrupt.
 *
 * One thread at a time, though another may start and reopen them. All zeros is closed.
 */
#pragma once

#include "capture/off_cpu/waits.h"
#include "capture/rings/rings.h"
#include "catalog/tracepoints.h"
#include "process/locator.h"

struct wakers {
    struct perf_event_attr attr; /* but for its config */
    int64_t waking_id, exit_id, switch_id;
    struct tracepoint_field type, flags, woken_tid, exiting_name, leaving_tid;
    VECTOR(struct waker_fd) fds;

    struct table names; /* of tasks that the model does not know, by tid */
    uint64_t named_at;
};

/* If this user or this kernel cannot have them, that is no error, and `fds` is left empty. */
bool wakers_open(struct wakers *wakers, struct catalog *catalog, const struct sampling *sampling,
                 const ring_vector *rings, struct error *err);

/* For the ring of a CPU that has come online. The new events need starting. */
bool wakers_reopen(struct wakers *wakers, const struct kernel *kernel, const struct cpu_ring *ring,
                   struct error *err);

void wakers_start(const struct wakers *wakers);
void wakers_close(struct wakers *wakers);

/* Takes a sample of sched_waking or sched_process_exit. */
void wakers_take_sample(struct wakers *wakers, const struct record *record, struct locator *locator,
                        struct waits *waits);

/* Names the wakers that are not recorded themselves. Call it once all the rings have been read. */
void wakers_name_outsiders(struct wakers *wakers, struct waits *waits, uint64_t now);
