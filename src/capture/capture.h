/*
 * Live rings as a source for the pipeline. capture.c sets one up, control.c runs it, and drain.c is its
 * workers.
 *
 * Worker 0 reads the side-band and drains the producers. Each other worker drains one sample ring, or several
 * at a low rate or with few CPUs to run on. A round is over when every worker has drained everything once,
 * as for perf's FINISHED_ROUND. While a worker is held up, capture/rings/standby.h empties its rings. Unless
 * they say otherwise, these functions are for one controlling thread.
 */
#pragma once

#include "capture/event_fds.h"
#include "capture/hotplug.h"
#include "capture/producer.h"
#include "capture/target/command.h"

#include <semaphore.h>

#define CAPTURE_HURRIED_MS 10

/* A delay that only capture_enable() ends. */
#define CAPTURE_NO_START UINT64_MAX

struct capture {
    /* The caller sets these, and zeros the rest. What they point to must outlive the capture. */
    struct catalog *catalog;
    const selection *chosen;
    const struct sampling *sampling;
    const struct target *target;
    size_t wanted_ring_size;             /* 0 to choose one. The rings may get less. */
    uint64_t delay;                      /* nanoseconds until sampling starts */
    VECTOR(struct producer *) producers; /* the capture closes them */

    struct source source;
    struct model *model;
    struct event_fds event_fds;
    struct rings rings;
    struct tracker *tracker;
    struct standby *standby;
    struct producer *sample_reader; /* or NULL */
    int_vector pids;                /* the target's processes at the start; none for whole CPUs */
    unsigned jobs;
    struct hotplug hotplug;
    uint64_t cpus_followed_at;

    sem_t ready; /* posted by each worker after its first drain, and on an interruption */
    int stop_fd; /* readable once the workers should finish */
    atomic_bool stopping;
    _Atomic uint64_t started_at; /* no event was enabled before this; UINT64_MAX until then */
    _Atomic uint64_t stopped_at; /* every event was still enabled then; 0 until then */
    atomic_bool hurried;         /* set it to shorten the rounds, while waiting for the watermark */
    _Atomic uint64_t urged_at; /* set it to thread_now() to have even idle rings drained often for a while */
    _Atomic uint64_t round;
    _Atomic uint64_t *drained_rounds; /* by worker */
    uint64_t round_began;
    uint64_t watermark; /* every record up to this time has been consumed, unless it came very late */
    uint64_t keep_from; /* the model keeps its versions from here on, if that is earlier than it would */
    bool wants_gc;      /* set it to have the model's garbage collected once: see process/gc.h */
    uint64_t last_gc;
};

/* Opens the events on the target. Close the capture even after a failure. */
bool capture_open(struct capture *capture, struct warnings *warnings, struct error *err);
void capture_close(struct capture *capture);

/* The same, to learn only whether that would succeed. It cannot be run. */
bool capture_try(struct capture *capture, struct warnings *warnings, struct error *err);

/* Fills an empty list with the events as a file describes them. */
void capture_describe_events(const struct capture *capture, struct events *stored);

struct capture_client {
    struct consumer *consumer;

    /* These are called on the controlling thread, and may be NULL. */
    bool (*round_over)(void *context, struct error *err);
    void (*tick)(void *context, bool asked); /* many times a second, and with `asked` for each SIGUSR2 */
    void *context;
    void (*ready)(void *context); /* the workers are, and the command or the delay is about to start */
};

/* Starts a prepared command. Returns when it or the target ends, a signal comes, or the client fails. */
bool capture_run(struct capture *capture, struct command *command, struct capture_client client,
                 struct error *err);

/* Each of its ticks: gives the CPUs that have come online their events. */
void capture_follow_cpus(struct capture *capture);

/* Its last step: moves the watermark past every record, and warns of what the kernel left out. */
void capture_conclude(struct capture *capture);

/* Call this after each round to have the model's garbage collected as often as it needs. */
void capture_gc_if_due(struct capture *capture);

/* While it runs: enables or disables the user's events of that name, or all. False if none has the name. */
bool capture_enable(struct capture *capture, const char *name, bool enabled);

/* Disables the events at once, and interrupts the capture. */
void capture_stop(struct capture *capture);

/* The rest is for any thread. This makes the workers drain what is left, and capture_run() return. */
void capture_interrupt(struct capture *capture);

/* For a thread that has to keep up with a CPU that is always busy. Only root is granted this. */
void capture_raise_priority(void);

/* The time now, on the events' clock. */
uint64_t capture_now(const struct capture *capture);

/* For synthesizing records as if the side-band event had written them. */
struct sideband_stamp capture_stamp(const struct capture *capture, uint64_t time);

/* A batch's part is the index of its sample ring. One more part, the last, has all other records. */
static inline unsigned capture_parts(const struct capture *capture)
{
    return (unsigned)capture->rings.samples.count + 1;
}

/* Hands records from no sample ring to the worker, and empties the buffer. `origin` is for messages. */
bool capture_deliver(struct capture *capture, struct worker *worker, struct buffer *records,
                     const char *origin, struct error *err);

/* For the `source` member. */
extern const struct source capture_source;
