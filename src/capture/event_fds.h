/*
 * The open events of a capture: a descriptor for each event, CPU and thread.
 *
 * The list of events holds the user's, then a dummy for switch records if they were asked for, then any
 * extras, and last the one dummy that carries all side-band and our synthetic samples. It comes last because
 * some readers take the first for the samples.
 */
#pragma once

#include "capture/rings.h"
#include "capture/target.h"
#include "event/event.h"

struct event_fd {
    int fd;
    uint32_t event;
    uint32_t ring; /* its index among the sample rings, or the side-band rings */
    uint64_t id;
};

/* An event whose records go to rings of its own, and never to the file. The list has a dummy in its place. */
struct event_fd_extra {
    struct perf_event_attr opened, listed;
    const char *name;
    const ring_vector *rings;
    uint32_t index; /* in the list, once it is planned */
};

/* What event_fds_open() needs to know about an event, besides its attr. */
struct event_fd_plan {
    const struct choice *choice;        /* NULL for our dummies */
    int cgroup;                         /* a descriptor, or -1 */
    const struct event_fd_extra *extra; /* or NULL */
    bool unwinds, adapted;
    bool by_bursts; /* the kernel's event only sets the pace */
};

struct event_fds {
    const struct kernel *kernel;
    const struct target *target;
    struct events events;
    VECTOR(struct event_fd_plan) plans; /* by event */
    VECTOR(struct event_fd) open;
    struct event_fd_extra *extras; /* set these before planning */
    size_t extra_count;
    int_vector sampled_tids;  /* those that events were opened on */
    size_t next_alive;        /* no earlier descriptor's thread is */
    bool without_kernel_mode; /* this user may not sample the kernel */
};

/* Works out the attrs. With `start_on_exec`, sampling starts by itself when the command does. */
bool event_fds_plan(struct event_fds *event_fds, const selection *chosen, const struct sampling *sampling,
                    bool start_on_exec, struct error *err);

/*
 * Opens every event on one thread, or on all with a tid of -1; or only the side-band event. A thread that has
 * gone is not an error.
 */
bool event_fds_open(struct event_fds *event_fds, const struct rings *rings, int tid, bool sampled,
                    struct error *err);

/* Closes the descriptors, and keeps the list of events. */
void event_fds_release(struct event_fds *event_fds);
void event_fds_close(struct event_fds *event_fds);

static inline const struct event *event_fds_sideband_event(const struct event_fds *event_fds)
{
    return *vector_last(&event_fds->events.all);
}

/* Side-band flows from the moment of opening. This starts the samples; stopping ends both. */
void event_fds_start(const struct event_fds *event_fds);
void event_fds_stop(const struct event_fds *event_fds);

/* Whether every sampled thread, and all that it started, has exited. */
bool event_fds_have_ended(struct event_fds *event_fds);

/* The kernel's own count of records that did not fit a sample ring, or 0 before Linux 6.0. */
uint64_t event_fds_lost_in_ring(const struct event_fds *event_fds, uint32_t ring);

/* The same for a side-band ring. */
uint64_t event_fds_lost_sideband(const struct event_fds *event_fds, uint32_t ring);

/* The share of the time for which the hardware events had a counter, or 1 if that cannot be told. */
double event_fds_share_counted(const struct event_fds *event_fds, size_t cpu_count);
