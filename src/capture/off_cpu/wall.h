/*
 * What `--wall` adds to a capture: events that follow threads off the CPU and back, and the waits made of
 * them.
 *
 * They have two rings of their own on each CPU. Switches and wake-ups go to one and stacks to the other, so a
 * flood of stacks costs no wait its duration, and no CPU sample. Where the kernel may be sampled, there is a
 * stack at each switch. Elsewhere the second event is a slow clock, and blocked threads are read from
 * outside.
 *
 * Worker 0 drains. The other functions are for the controlling thread. All zeros is a wall that does nothing.
 */
#pragma once

#include "capture/off_cpu/remote_stack.h"
#include "capture/off_cpu/wakers.h"
#include "capture/tracker.h"

/* Only a wait's last piece can name its waker, but a recorder that is killed loses what is not written. */
#define WALL_LONGEST_WAIT (10 * NS_PER_SECOND)

enum {
    WALL_SWITCHES,
    WALL_STACKS,
    WALL_EVENTS
};

struct wall {
    struct event_fds *event_fds; /* NULL if wall time was not asked for */
    struct event_fd_extra extras[WALL_EVENTS];
    ring_vector rings[WALL_EVENTS];
    struct event stack_event; /* to decode them by */
    bool exact, names_wakers;
    struct wakers wakers;
    _Atomic uint64_t started_at, stopped_at;

    /* The worker's. */
    struct waits waits;
    int_vector present; /* the pid and tid of each thread that there was at the start */
    struct remote_stack *remote_stack;
    uint64_t active_at, lost_switches;
    struct buffer scratch;
};

/* Chooses the events, and gives them to `probes`, which is yet to be planned. */
bool wall_plan(struct wall *wall, struct event_fds *event_fds, const struct sampling *sampling,
               struct catalog *catalog, struct error *err);

/*
 * Before the other rings, which take what is left of the locked memory. A size of 0 in the request is ours to
 * choose.
 */
bool wall_open_rings(struct wall *wall, const struct rings_request *request, struct error *err);
void wall_close(struct wall *wall);

/* Call the first just after the events start, and the second just before they stop. */
void wall_start(struct wall *wall, const struct tracker *tracker, bool by_exec);
void wall_stop(struct wall *wall);

bool wall_drain(struct wall *wall, struct tracker *tracker, struct worker *worker, bool last,
                struct error *err);

/* For the draining worker: the milliseconds until it should drain again, at most `longest`. */
int wall_patience(const struct wall *wall, int longest);
