/*
 * Finds the recorded programs that use libringside, and hands their events to a worker as synthetic samples.
 *
 * A program connects to the trace socket if it has an invitation. Otherwise it is found by its beacon: an
 * executable mapping of its trace memory, of which side-band tells. One worker drains; any thread may call
 * the rest.
 */
#pragma once

#include "capture/event_fds.h"
#include "capture/usertrace/trace_socket.h"
#include "capture/usertrace/traced.h"
#include "pipeline/pipeline.h"

#define LISTENER_BUFFER_SIZE (8 * MIB + LAYOUT_SIZE_IS_DEFAULT)

struct beacon {
    int pid;
    uint64_t start, end, inode; /* or zeros, for any trace that the process has open */
};

typedef VECTOR(struct beacon) beacon_vector;

struct listener {
    struct trace_socket *trace_socket;
    const struct event_fds *event_fds;
    struct warnings *warnings;
    uint32_t lane;          /* for its batches */
    _Atomic uint64_t since; /* when sampling began */

    pthread_mutex_t lock;
    beacon_vector beacons;

    VECTOR(struct traced *) programs;
    struct ticks_scale scales[LAYOUT_CLOCKS];
    struct buffer samples;
    uint64_t checked_at, active_at;
    bool flooded;
};

void listener_open(struct listener *listener, struct trace_socket *trace_socket,
                   const struct event_fds *event_fds, uint32_t lane, struct warnings *warnings);
void listener_close(struct listener *listener);

/* Events count from now on. */
void listener_start(struct listener *listener);

void listener_look_at_process(struct listener *listener, int pid);

/* Returns whether the mapping is a beacon. */
bool listener_look_at_mapping(struct listener *listener, const struct sideband_mmap *mmap);

bool listener_drain(struct listener *listener, struct worker *worker, bool last, struct error *err);

/* For the draining worker: the milliseconds until it should drain again, at most `longest`. */
int listener_patience(const struct listener *listener, int longest);
