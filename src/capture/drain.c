/* The workers of a capture: each waits for its rings, and hands their records to the pipeline. */
#include "capture/capture.h"

#include "capture/copy_sizes.h"
#include "capture/rings/standby.h"
#include "capture/sideband/tracker.h"
#include "unwind/runtime/runtime.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

/* No record waits in a ring for longer than this before it is written. */
#define FLUSH_INTERVAL_MS 100

/* The first waits are short, so that a runtime which is already running is soon found. */
#define HURRIED_POLLS 4

/* A worker keeps to the rings' pace for this long after its last sample. */
#define PACE_LINGER (2 * NS_PER_SECOND)

#define WORKER_NICENESS (-15)

/* After this many wake-ups in one round, side-band is left to gather for a moment. */
#define STORM_WAKEUPS 100
#define STORM_PAUSE_US 1000

typedef VECTOR(struct pollfd) poll_vector;

bool capture_deliver(struct capture *capture, struct worker *worker, struct buffer *records,
                     const char *origin, struct error *err)
{
    struct batch batch = {buffer_bytes(records), &capture->event_fds.events,
                          .part = capture_parts(capture) - 1, .file = origin};
    records->size = 0;
    return !batch.records.size || worker_take_batch(worker, &batch, err);
}

static bool drain_ring(struct capture *capture, struct worker *worker, uint32_t index, struct error *err)
{
    struct cpu_ring *owner = &capture->rings.samples.items[index];
    if (!backlog_begin(owner))
        return true;
    owner->used_at = thread_now();
    if (capture->sample_reader)
        return capture->sample_reader->read_samples(capture->sample_reader, worker, index, err);
    /* Whatever these samples depend on reached a side-band ring before they reached this one. */
    if (!tracker_catch_up(capture->tracker, worker, err))
        return false;
    struct batch batch = {.events = &capture->event_fds.events, .part = index, .file = "a sample ring"};
    worker->stack.reader = owner->stack_reader;
    uint64_t lost_before = worker->lost;
    while ((batch.records = backlog_take(owner)).size)
        if (!worker_take_batch(worker, &batch, err))
            return false;
    owner->lost += worker->lost - lost_before;
    return true;
}

/*
 * The kernel reports a loss only with the next record that fits, and at the end none may follow. It also
 * counts samples that it dropped for other reasons, which leave no gap in the other records.
 */
static bool report_last_loss(struct capture *capture, struct worker *worker, uint32_t index,
                             struct error *err)
{
    struct cpu_ring *owner = &capture->rings.samples.items[index];
    uint64_t lost = event_fds_lost(&capture->event_fds, owner);
    if (lost <= owner->lost)
        return true;
    const struct events *events = &capture->event_fds.events;
    const struct event *event = events->all.items[0];
    struct sideband_stamp stamp = {
        &event->attr, {.cpu = owner->cpu, .id = event->ids.items[0], .time = capture_now(capture)}};
    AUTO_BUFFER struct buffer record = {0};
    bool was_full = backlog_ended_full(owner);
    (was_full ? sideband_encode_lost : sideband_encode_lost_samples)(&record, lost - owner->lost, &stamp);
    return worker_take_batch(worker, &(struct batch){buffer_bytes(&record), events, .part = index}, err);
}

static bool drain_samples(struct capture *capture, struct worker *worker, bool last, struct error *err)
{
    for (uint32_t index = worker->index - 1; index < capture->rings.samples.count;
         index += capture->jobs - 1) {
        struct cpu_ring *owner = &capture->rings.samples.items[index];
        uint64_t lost_before = owner->lost;
        worker->stack.needs = (struct copy_needs){0};
        if (!drain_ring(capture, worker, index, err))
            return false;
        if (owner->ladder.count)
            copy_sizes_follow(&capture->event_fds, owner, &worker->stack.needs, owner->lost - lost_before);
        if (last && !report_last_loss(capture, worker, index, err))
            return false;
    }
    return true;
}

static bool drain_others(struct capture *capture, struct worker *worker, bool last, struct error *err)
{
    if (!tracker_catch_up(capture->tracker, worker, err))
        return false;
    vector_each (producer, &capture->producers)
        if ((*producer)->drain && !(*producer)->drain(*producer, worker, last, err))
            return false;
    return !last || tracker_report_last_loss(capture->tracker, worker, err);
}

static poll_vector list_descriptors(const struct capture *capture, unsigned worker)
{
    poll_vector fds = {0};
    vector_push(&fds, (struct pollfd){capture->stop_fd, POLLIN});
    if (worker) {
        for (size_t index = worker - 1; index < capture->rings.samples.count; index += capture->jobs - 1)
            vector_push(&fds, (struct pollfd){capture->rings.samples.items[index].fd, POLLIN});
        return fds;
    }
    vector_each (ring, &capture->rings.sideband)
        vector_push(&fds, (struct pollfd){ring->fd, POLLIN});
    vector_each (set, &capture->rings.other_sets)
        vector_each (ring, *set)
            vector_push(&fds, (struct pollfd){ring->fd, POLLIN});
    vector_each (producer, &capture->producers)
        vector_each (fd, &(*producer)->fds)
            vector_push(&fds, (struct pollfd){*fd, POLLIN});
    return fds;
}

static bool expects_samples(const struct capture *capture, unsigned worker)
{
    uint64_t latest = capture->urged_at;
    for (size_t index = worker - 1; index < capture->rings.samples.count; index += capture->jobs - 1)
        latest = MAX(latest, capture->rings.samples.items[index].used_at);
    return capture->started_at == UINT64_MAX || thread_now() < latest + PACE_LINGER;
}

/* Returns 0 if its rings are not paced. */
static int shortest_pace(const struct capture *capture, unsigned worker)
{
    int pace = FLUSH_INTERVAL_MS;
    for (size_t index = worker - 1; index < capture->rings.samples.count; index += capture->jobs - 1)
        pace = MIN(pace, rings_pace(&capture->rings, &capture->rings.samples.items[index]));
    return pace;
}

static int choose_timeout(const struct capture *capture, unsigned worker, uint64_t polls)
{
    bool is_hurried =
        capture->hurried || polls < HURRIED_POLLS || runtimes_are_urgent(capture->model->runtimes);
    int timeout = is_hurried ? CAPTURE_HURRIED_MS : FLUSH_INTERVAL_MS;
    int pace = worker ? shortest_pace(capture, worker) : 0;
    if (pace && expects_samples(capture, worker))
        timeout = MIN(timeout, pace);
    vector_each (producer, &capture->producers)
        if (worker == 0 && (*producer)->timeout)
            timeout = (*producer)->timeout(*producer, timeout);
    return timeout;
}

void capture_raise_priority(void)
{
    (void)setpriority(PRIO_PROCESS, (id_t)thread_id(), WORKER_NICENESS);
}

static bool feed(struct source *source, struct worker *worker, struct error *err)
{
    struct capture *capture = container_of(source, struct capture, source);
    capture_raise_priority();
    AUTO_VECTOR poll_vector fds = list_descriptors(capture, worker->index);
    for (uint64_t polls = 0, wakeups = 0;; polls++, wakeups++) {
        bool last = capture->stopping;
        uint64_t round = capture->round;
        standby_arm(capture->standby, worker->index);
        locator_refresh(&worker->locator);
        bool drained = (worker->index ? drain_samples : drain_others)(capture, worker, last, err);
        standby_disarm(capture->standby, worker->index);
        uint64_t previous = atomic_exchange(&capture->drained_rounds[worker->index], round);
        if (!previous)
            sem_post(&capture->ready);
        if (previous != round)
            wakeups = 0;
        if (last || !drained)
            return drained;
        int timeout = choose_timeout(capture, worker->index, polls);
        if (worker->index == 0 && wakeups > STORM_WAKEUPS && timeout > STORM_PAUSE_US / 1000)
            usleep(STORM_PAUSE_US);
        poll(fds.items, fds.count, timeout);
    }
}

void capture_interrupt(struct capture *capture)
{
    capture->stopping = true;
    eventfd_write(capture->stop_fd, 1);
    sem_post(&capture->ready);
}

static void interrupt(struct source *source)
{
    capture_interrupt(container_of(source, struct capture, source));
}

const struct source capture_source = {feed, interrupt};
