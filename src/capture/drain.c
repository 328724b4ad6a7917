#include "capture/drain.h"

#include "capture/capture.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

/* No record waits in a ring for longer than this before it is written. */
#define FLUSH_INTERVAL_MS 100

/* Space goes back to the kernel after each batch, and a batch stays in the CPU's cache. */
#define BATCH_SIZE (512 * KIB)

#define WORKER_NICENESS (-15)

/* After this many wake-ups in one round, side-band is left to gather for a moment. */
#define STORM_WAKEUPS 100
#define STORM_PAUSE_US 1000

typedef VECTOR(struct pollfd) poll_vector;

static bool drain_for_burst(struct capture *capture, struct worker *worker, uint32_t index, struct error *err)
{
    struct ring *ring = &capture->rings.samples.items[index].ring;
    struct pacer *pacer = &capture->pacers.items[worker->index - 1];
    uint64_t head = ring_head(ring);
    for (struct bytes ticks; (ticks = ring_acquire(ring, head, BATCH_SIZE)).size; ring_release(ring, ticks))
        pacer_note(pacer, ticks);
    struct batch batch = {.records = pacer_take_burst(pacer),
                          .events = &capture->event_fds.events,
                          .lane = index,
                          .file = "a burst"};
    return !batch.records.size ||
           (tracker_catch_up(&capture->tracker, worker, err) && worker_take_batch(worker, &batch, err));
}

static bool drain_ring(struct capture *capture, struct worker *worker, uint32_t index, struct error *err)
{
    struct ring *ring = &capture->rings.samples.items[index].ring;
    uint64_t head = ring_head(ring);
    if (head == ring->tail)
        return true;
    if (capture->pacers.count)
        return drain_for_burst(capture, worker, index, err);
    /* Whatever these samples depend on reached a side-band ring before they reached this one. */
    if (!tracker_catch_up(&capture->tracker, worker, err))
        return false;
    struct batch batch = {.events = &capture->event_fds.events, .lane = index, .file = "a sample ring"};
    uint64_t lost_before = worker->lost, *drained_from = capture->rings.samples.items[index].drained_from;
    drained_from[0] = drained_from[1];
    drained_from[1] = ring->tail;
    for (; (batch.records = ring_acquire(ring, head, BATCH_SIZE)).size; ring_release(ring, batch.records))
        if (!worker_take_batch(worker, &batch, err))
            return false;
    capture->lost_by_ring.items[index] += worker->lost - lost_before;
    return true;
}

/*
 * The kernel tells of a loss only with the next record that fits, and at the end none may follow. It also
 * counts samples that it dropped for other reasons, which leave no gap in the other records.
 */
static bool tell_last_loss(struct capture *capture, struct worker *worker, uint32_t index, struct error *err)
{
    uint64_t lost = event_fds_lost_in_ring(&capture->event_fds, index),
             told = capture->lost_by_ring.items[index];
    if (lost <= told)
        return true;
    const struct event *event = capture->event_fds.events.all.items[0];
    struct sample_identity identity = {.cpu = capture->rings.samples.items[index].cpu,
                                       .id = event->ids.items[0],
                                       .time = capture_now(capture)};
    AUTO_BUFFER struct buffer record = {0};
    const struct cpu_ring *owner = &capture->rings.samples.items[index];
    bool was_full = owner->ring.tail - owner->drained_from[0] + ABI_LARGEST_RECORD > owner->ring.size;
    (was_full ? sideband_encode_lost : sideband_encode_lost_samples)(
        &record, lost - told, &(struct sideband_stamp){&event->attr, identity});
    return worker_take_batch(worker,
                             &(struct batch){.records = buffer_bytes(&record),
                                             .events = &capture->event_fds.events,
                                             .lane = index},
                             err);
}

static bool drain_own_rings(struct capture *capture, struct worker *worker, bool last, struct error *err)
{
    if (worker->index == 0)
        return tracker_catch_up(&capture->tracker, worker, err) &&
               listener_drain(&capture->listener, worker, last, err) &&
               wall_drain(&capture->wall, &capture->tracker, worker, last, err) &&
               (!last || tracker_tell_last_loss(&capture->tracker, worker, err));
    for (uint32_t index = worker->index - 1; index < capture->rings.samples.count; index += capture->jobs - 1)
        if (!drain_ring(capture, worker, index, err) ||
            (last && !tell_last_loss(capture, worker, index, err)))
            return false;
    return true;
}

static void list_own_rings(const struct capture *capture, unsigned worker, poll_vector *waits)
{
    const ring_vector *rings = worker ? &capture->rings.samples : &capture->rings.sideband;
    for (size_t index = worker ? worker - 1 : 0; index < rings->count;
         index += worker ? capture->jobs - 1 : 1)
        vector_push(waits, (struct pollfd){rings->items[index].fd, POLLIN, 0});
    for (size_t i = 0; worker == 0 && i < WALL_EVENTS; i++)
        vector_each (owner, &capture->wall.rings[i])
            vector_push(waits, (struct pollfd){owner->fd, POLLIN, 0});
    if (worker == 0 && capture->listener.trace_socket->is_open)
        vector_push(waits, (struct pollfd){capture->listener.trace_socket->fd, POLLIN, 0});
    vector_push(waits, (struct pollfd){capture->stop_fd, POLLIN, 0});
}

static bool feed(struct source *source, struct worker *worker, struct error *err)
{
    struct capture *capture = container_of(source, struct capture, source);
    /* A ring's reader has to keep up with a CPU that is always busy. Only root may ask for this. */
    (void)setpriority(PRIO_PROCESS, (id_t)gettid(), WORKER_NICENESS);
    poll_vector waits = {0};
    list_own_rings(capture, worker->index, &waits);
    bool fine = true;
    for (unsigned wakeups = 0; fine; wakeups++) {
        bool last = capture->stopping;
        uint64_t round = capture->round;
        locator_refresh(&worker->locator);
        fine = drain_own_rings(capture, worker, last, err);
        if (atomic_exchange(&capture->drained_rounds[worker->index], round) != round)
            wakeups = 0;
        if (last)
            break;
        int patience =
            worker->index
                ? FLUSH_INTERVAL_MS
                : wall_patience(&capture->wall, listener_patience(&capture->listener, FLUSH_INTERVAL_MS));
        if (capture->hurried)
            patience = MIN(patience, CAPTURE_HURRIED_MS);
        if (worker->index == 0 && wakeups > STORM_WAKEUPS && patience > STORM_PAUSE_US / 1000)
            usleep(STORM_PAUSE_US);
        if (fine)
            poll(waits.items, waits.count, patience);
    }
    vector_free(&waits);
    return fine;
}

static void interrupt(struct source *source)
{
    struct capture *capture = container_of(source, struct capture, source);
    capture->stopping = true;
    eventfd_write(capture->stop_fd, 1);
}

const struct source drain_source = {feed, interrupt};
