/*
 * Live rings as a source for the pipeline.
 *
 * Worker 0 attends to side-band, to programs' own traces and to waits, and each other worker drains one
 * sample ring, or several if there are more rings than CPUs to run on. The remaining functions are for one
 * controlling thread.
 */
#pragma once

#include "capture/off_cpu/wall.h"
#include "capture/soft_lbr/pacer.h"

#define CAPTURE_HURRIED_MS 10

struct capture_request {
    const struct kernel *kernel;
    const selection *chosen;
    const struct sampling *sampling;
    const struct target *target;
    struct trace_socket *trace_socket;
    size_t ring_size;        /* 0 to choose one */
    bool delayed;            /* sampling waits for capture_start(), even for a command */
    struct catalog *catalog; /* for wall time */
};

struct capture {
    struct source source;
    struct model *model;
    struct event_fds event_fds;
    struct rings rings;
    struct tracker tracker;
    struct listener listener;
    struct wall wall;
    VECTOR(struct pacer) pacers; /* by worker, from worker 1; or none, if the kernel makes the samples */
    unsigned jobs;
    bool starts_on_exec;
    size_t wanted_ring_size; /* more than the rings got, if the locked-memory limit is low */

    int stop_fd; /* readable once the workers should finish */
    atomic_bool stopping;
    uint64_t stopped_at; /* set by capture_stop(): every event was still on then */
    atomic_bool hurried; /* someone is waiting for it to settle, so rounds are short */
    _Atomic uint64_t round;
    _Atomic uint64_t *drained_rounds; /* by worker */
    uint64_t round_began;
    uint64_t
        settled; /* every record up to this time has been consumed, unless it reached its ring very late */
    uint64_t keep_from; /* the model keeps its versions from here on, if that is earlier than it would */
    bool wants_gc;      /* set it to have the model's garbage collected once: see process/gc.h */
    uint64_t last_gc;
    u64_vector lost_by_ring; /* as LOST records have said; each is its worker's */
};

/* Everything in the request must outlive the capture. On failure, close it all the same. */
bool capture_open(struct capture *capture, const struct capture_request *request, struct model *model,
                  struct error *err);
void capture_close(struct capture *capture);

/* The number of distinct values that a batch's lane can have. */
static inline unsigned capture_lanes(const struct capture *capture)
{
    return (unsigned)capture->rings.samples.count + 1;
}

/* Fills an empty list with the events as a file describes them. */
void capture_describe_events(const struct capture *capture, struct events *stored);

/* The time now, on the events' clock. */
uint64_t capture_now(const struct capture *capture);

/* Starts sampling, unless it starts by itself when the command does. */
void capture_start(struct capture *capture);

/* Whether every ring has been drained, and its records consumed, since the round began. */
bool capture_round_is_over(const struct capture *capture);
void capture_begin_round(struct capture *capture);

/* Call this after each round to have the model's garbage collected as often as it needs. */
void capture_gc_if_due(struct capture *capture);

/* Stops the events. The workers drain what is left, and return. */
void capture_stop(struct capture *capture);

/* Call this once they have. It settles everything, and notes what the kernel left out. */
void capture_conclude(struct capture *capture);
