#include "capture/standby.h"

#include "base/file.h"
#include "capture/tracker.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* Most drains are over by then, and the smallest default ring holds three times as much. */
#define INTERVAL (5 * NS_PER_MS)

/* One thread can copy the samples of about this many CPUs at a high rate. */
#define WORKERS_PER_THREAD 16

struct standby_thread {
    struct standby *standby;
    unsigned first_worker;
    pthread_t thread;
};

struct standby {
    struct capture *capture;
    int stop_fd;
    int_vector timers; /* by worker */
    struct standby_thread *threads;
    size_t started;
};

static void relieve_set(ring_vector *set, size_t first, size_t step)
{
    for (size_t index = first; index < set->count; index += step) {
        struct cpu_ring *owner = &set->items[index];
        backlog_relieve(owner, backlog_limit(owner->ring.size, set->count));
    }
}

static void relieve(struct capture *capture, unsigned worker)
{
    if (worker == 0) {
        tracker_relieve(capture->tracker);
        vector_each (set, &capture->rings.other_sets)
            relieve_set(*set, 0, 1);
    } else {
        relieve_set(&capture->rings.samples, worker - 1, capture->jobs - 1);
    }
}

static void *stand_by(void *argument)
{
    const struct standby_thread *own = argument;
    const struct standby *standby = own->standby;
    size_t count = MIN(standby->timers.count - own->first_worker, WORKERS_PER_THREAD);
    struct pollfd fds[WORKERS_PER_THREAD + 1];
    for (size_t i = 0; i < count; i++)
        fds[i] = (struct pollfd){standby->timers.items[own->first_worker + i], POLLIN};
    fds[count] = (struct pollfd){standby->stop_fd, POLLIN};
    capture_raise_priority();
    while (!fds[count].revents) {
        poll(fds, count + 1, -1);
        uint64_t expirations;
        for (unsigned i = 0; i < count; i++)
            if (fds[i].revents && read(fds[i].fd, &expirations, sizeof expirations) > 0)
                relieve(standby->capture, own->first_worker + i);
    }
    return NULL;
}

static bool explain_failure(struct error *err)
{
    if (errno == EMFILE || errno == ENFILE)
        return rings_explain_exhaustion(err);
    return error_system(err, errno, "cannot start recording");
}

struct standby *standby_open(struct capture *capture, struct error *err)
{
    struct standby *standby = memory_new(struct standby);
    *standby = (struct standby){capture, eventfd(0, EFD_CLOEXEC)};
    bool is_open = standby->stop_fd >= 0;
    while (is_open && standby->timers.count < capture->jobs) {
        int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
        is_open = fd >= 0;
        vector_push(&standby->timers, fd);
    }
    if (is_open)
        return standby;
    explain_failure(err);
    standby_close(standby);
    return NULL;
}

bool standby_start(struct standby *standby, struct error *err)
{
    size_t count = (standby->timers.count + WORKERS_PER_THREAD - 1) / WORKERS_PER_THREAD;
    standby->threads = memory_zeroed(count, sizeof *standby->threads);
    for (; standby->started < count; standby->started++) {
        struct standby_thread *own = &standby->threads[standby->started];
        *own = (struct standby_thread){standby, (unsigned)standby->started * WORKERS_PER_THREAD};
        int code = thread_start(&own->thread, stand_by, own);
        if (code)
            return thread_explain_failure(code, err);
    }
    return true;
}

void standby_stop(struct standby *standby)
{
    eventfd_write(standby->stop_fd, 1);
    while (standby->started)
        pthread_join(standby->threads[--standby->started].thread, NULL);
}

void standby_close(struct standby *standby)
{
    if (!standby)
        return;
    file_close(&standby->stop_fd);
    vector_each (fd, &standby->timers)
        file_close(fd);
    vector_free(&standby->timers);
    free(standby->threads);
    free(standby);
}

void standby_arm(struct standby *standby, unsigned worker)
{
    const struct itimerspec repeating = {{.tv_nsec = INTERVAL}, {.tv_nsec = INTERVAL}};
    timerfd_settime(standby->timers.items[worker], 0, &repeating, NULL);
}

void standby_disarm(struct standby *standby, unsigned worker)
{
    timerfd_settime(standby->timers.items[worker], 0, &(struct itimerspec){0}, NULL);
}
