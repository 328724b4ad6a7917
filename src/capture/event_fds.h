/*
 * The open events of a capture: a descriptor for each event, CPU and thread. For the controlling thread,
 * though any may read the counts.
 *
 * The list of events holds the user's, then a dummy for switch records if they were asked for, then the
 * producers', and last the one dummy that carries all side-band and our synthetic samples. It comes last
 * because some readers take the first for the samples.
 */
#pragma once

#include "base/thread.h"
#include "capture/rings/rings.h"
#include "capture/target/target.h"
#include "event/event.h"

/* What event_fds_open() needs to know about an event, besides its attr. */
struct event_plan {
    const ring_vector *rings;
    const struct perf_event_attr *stand_in; /* what the kernel is asked for in its place, or NULL */
    const struct choice *choice;            /* NULL for our own */
    int cgroup;                             /* a descriptor, or -1 */
    bool unwinds, adapted;
    bool is_paused; /* of a leader: starting leaves it disabled */
};

struct event_fd {
    int fd; /* -1 while a whole CPU is offline */
    struct event *event;
    struct cpu_ring *ring;
    uint64_t id, kernel_id;               /* the recording's, and the descriptor's */
    uint64_t lost_before, counted_before; /* by the descriptors that this one took over from */
    uint32_t copy_size;                   /* if it is one of several: see capture/copy_sizes.h; or 0 */
};

/* Whether it is disabled and disconnected, since another that copies more or less of the stack is in use. */
static inline bool event_fd_is_idle(const struct event_fd *event_fd)
{
    return event_fd->copy_size && event_fd->copy_size != event_fd->ring->copy_size;
}

struct event_fds {
    /* The caller sets these, and zeros the rest. */
    const struct kernel *kernel;
    const struct target *target;
    const struct rings *rings;
    bool starts_on_exec; /* sampling starts by itself when the command does */

    struct events events;
    VECTOR(struct event_plan) plans; /* by event */
    VECTOR(struct event_fd) open;
    size_t thread_count;      /* that events were opened on */
    int_vector sampled_tids;  /* those of them that have more than side-band */
    size_t next_alive;        /* no earlier descriptor's thread is */
    bool without_kernel_mode; /* this user may not sample the kernel */
    bool has_stopped;
    pthread_mutex_t lock; /* held while descriptors are replaced, enabled or disabled */
};

/* These make the list of events, in this order. */
bool event_fds_plan(struct event_fds *event_fds, const selection *chosen, struct error *err);
struct event *event_fds_add(struct event_fds *event_fds, struct perf_event_attr attr, const char *name,
                            struct event_plan plan);
void event_fds_plan_sideband(struct event_fds *event_fds);

/*
 * Opens every event on one thread, or on all with a tid of -1; or only the side-band event. A thread that has
 * gone is not an error.
 */
bool event_fds_open(struct event_fds *event_fds, int tid, bool sampled, struct error *err);

/*
 * Opens the events of a whole CPU that has come online, in the place of those that it lost or never had. They
 * keep their ids: see capture/rings/id_aliases.h.
 */
bool event_fds_reopen(struct event_fds *event_fds, int cpu, bool starts, struct error *err);

/* Whether any of the user's events is open on that CPU. */
bool event_fds_cover(const struct event_fds *event_fds, int cpu);

/* Closes the descriptors, and keeps the list of events. */
void event_fds_release(struct event_fds *event_fds);
void event_fds_close(struct event_fds *event_fds);

static inline const struct event *event_fds_sideband_event(const struct event_fds *event_fds)
{
    return *vector_last(&event_fds->events.all);
}

/* Side-band flows from the moment of opening. This starts the samples; stopping ends both. */
void event_fds_start(struct event_fds *event_fds);
void event_fds_stop(struct event_fds *event_fds);

/* Disables an event with its group, or enables it again. */
void event_fds_pause(struct event_fds *event_fds, const struct event *event, bool paused);

/*
 * Has the kernel send a signal to one of our threads for each sample of an event in a ring; or, with a tid of
 * 0, no longer. Any thread may call this.
 */
void event_fds_signal(struct event_fds *event_fds, const struct event *event, const struct cpu_ring *ring,
                      int tid, int signal);

/* Whether every sampled thread, and all that it started, has exited. */
bool event_fds_have_ended(struct event_fds *event_fds);

/* The kernel's own count of records that did not fit a ring, or 0 before Linux 6.0. */
uint64_t event_fds_lost(struct event_fds *event_fds, const struct cpu_ring *ring);

/*
 * Once they have stopped: sets each event's `count` and `time_running`. Returns the share of the time for
 * which the hardware events had a counter, or 1 if that cannot be known.
 */
double event_fds_read_totals(struct event_fds *event_fds);
