#include "capture/rings/standby.h"

#include "base/file.h"
#include "capture/sideband/tracker.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* Most drains are over by then, and the smallest default ring holds three times as much. */
#define INTERVAL (5 * NS_PER_MS)

/* One thread can copy the samples of about this many CPUs at a high rate. */
#define WORKERS_PER_THREAD 16

/* Its workers share one timer, since descriptors may be scarce. */
struct standby_thread {
    struct standby *standby;
    unsigned first_worker;
    int timer;
    pthread_t thread;

    pthread_mutex_t lock; /* held only to set the timer */
    atomic_uint away;     /* a bit for each of its workers */
};

struct standby {
    struct capture *capture;
    VECTOR(struct standby_thread) threads;
    size_t started;
    atomic_bool stopping;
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
    capture_raise_priority();
    while (!standby->stopping) {
        uint64_t expirations;
        unsigned away = read(own->timer, &expirations, sizeof expirations) > 0 ? own->away : 0;
        for (unsigned i = 0; i < WORKERS_PER_THREAD; i++)
            if (away >> i & 1)
                relieve(standby->capture, own->first_worker + i);
    }
    return NULL;
}

/* An interval of 0 stops it. */
static void set_timer(const struct standby_thread *own, long interval)
{
    timerfd_settime(own->timer, 0, &(struct itimerspec){{.tv_nsec = interval}, {.tv_nsec = interval}}, NULL);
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
    standby->capture = capture;
    for (unsigned first = 0; first < capture->jobs; first += WORKERS_PER_THREAD) {
        int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
        if (timer < 0) {
            explain_failure(err);
            standby_close(standby);
            return NULL;
        }
        vector_push(&standby->threads, (struct standby_thread){standby, first, timer});
    }
    return standby;
}

bool standby_start(struct standby *standby, struct error *err)
{
    standby->stopping = false;
    vector_each (own, &standby->threads) {
        int code = thread_start(&own->thread, stand_by, own);
        if (code)
            return thread_explain_failure(code, err);
        standby->started++;
    }
    return true;
}

void standby_stop(struct standby *standby)
{
    standby->stopping = true;
    while (standby->started) {
        struct standby_thread *own = &standby->threads.items[--standby->started];
        timerfd_settime(own->timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
        pthread_join(own->thread, NULL);
    }
}

void standby_close(struct standby *standby)
{
    if (!standby)
        return;
    vector_each (own, &standby->threads)
        file_close(&own->timer);
    vector_free(&standby->threads);
    free(standby);
}

void standby_arm(struct standby *standby, unsigned worker)
{
    struct standby_thread *own = &standby->threads.items[worker / WORKERS_PER_THREAD];
    WITH_LOCK(&own->lock);
    if (!own->away)
        set_timer(own, INTERVAL);
    own->away |= 1U << worker % WORKERS_PER_THREAD;
}

void standby_disarm(struct standby *standby, unsigned worker)
{
    struct standby_thread *own = &standby->threads.items[worker / WORKERS_PER_THREAD];
    WITH_LOCK(&own->lock);
    own->away &= ~(1U << worker % WORKERS_PER_THREAD);
    if (!own->away)
        set_timer(own, 0);
}
