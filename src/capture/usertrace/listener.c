#include "capture/usertrace/listener.h"

#include "base/file.h"
#include "base/text.h"
#include "capture/capture.h"
#include "capture/usertrace/trace_socket.h"
#include "capture/usertrace/traced.h"

#include <inttypes.h>
#include <unistd.h>

/* Writers make no system call, so nothing wakes us: look often while there have been events lately. */
#define BUSY_INTERVAL_MS 1
#define IDLE_INTERVAL_MS 10
#define BUSY_FOR_NS (200 * NS_PER_MS)

#define LIFE_CHECK_NS (50 * NS_PER_MS)

#define DEFAULT_BUFFER_SIZE (8 * MIB + LAYOUT_SIZE_IS_DEFAULT)

struct beacon {
    int pid;
    uint64_t start, end, inode; /* or zeros, for any trace that the process has open */
};

typedef VECTOR(struct beacon) beacon_vector;

struct listener {
    struct producer producer;
    struct trace_socket trace_socket;

    pthread_mutex_t lock;
    beacon_vector beacons;

    VECTOR(struct traced *) programs;
    struct ticks_scale scales[LAYOUT_CLOCKS];
    struct buffer samples;
    uint64_t checked_at, active_at;

    /* Of the latest drain. */
    struct worker *worker;
    struct error *err;
    unsigned batches;
};

static bool listener_open(struct producer *producer, struct error *err)
{
    struct listener *listener = container_of(producer, struct listener, producer);
    for (enum layout_clock clock = 0; clock < LAYOUT_CLOCKS; clock++)
        ticks_scale_open(&listener->scales[clock], clock, producer->capture->sampling->clock);
    if (listener->trace_socket.fd >= 0)
        vector_push(&producer->fds, listener->trace_socket.fd);
    /* A security module may have denied a program its beacon. */
    AUTO_VECTOR int_vector pids = {0};
    bool exist = target_processes(producer->capture->target, &pids, err);
    vector_each (pid, &pids)
        vector_push(&listener->beacons, (struct beacon){*pid});
    return exist;
}

static void listener_close(struct producer *producer)
{
    struct listener *listener = container_of(producer, struct listener, producer);
    vector_each (program, &listener->programs)
        traced_close(*program);
    vector_free(&listener->programs);
    vector_free(&listener->beacons);
    buffer_free(&listener->samples);
    trace_socket_close(&listener->trace_socket);
    free(listener);
}

static void see_mapping(struct producer *producer, const struct sideband_mmap *mmap)
{
    struct listener *listener = container_of(producer, struct listener, producer);
    /* Recording whole CPUs must not change what every program on them does. */
    if (producer->capture->target->whole_cpus || !text_equal(mmap->path, LAYOUT_PATH))
        return;
    WITH_LOCK(&listener->lock);
    vector_push(&listener->beacons, (struct beacon){mmap->pid, mmap->start, mmap->start + mmap->size, mmap->inode});
}

static bool is_known(const struct listener *listener, uint64_t inode)
{
    vector_each (program, &listener->programs)
        if ((*program)->inode == inode)
            return true;
    return false;
}

static void admit(struct listener *listener, int file, int pid, bool invited)
{
    struct stat status;
    if (fstat(file, &status) != 0 || is_known(listener, status.st_ino))
        return;
    struct traced *program =
        traced_open(file, pid, &listener->trace_socket.invitation, invited, listener->producer.capture->model->warnings);
    if (program)
        vector_push(&listener->programs, program);
    listener->active_at = thread_now();
}

static bool admit_by_link(struct listener *listener, const char *link, int pid)
{
    char target[sizeof LAYOUT_PATH + 1] = "";
    if (readlink(link, target, sizeof target - 1) < 0 || !text_equal(target, LAYOUT_PATH))
        return false;
    AUTO_CLOSE int file = file_open_regular(AT_FDCWD, link, 0, NULL);
    if (file >= 0)
        admit(listener, file, pid, false);
    return file >= 0;
}

/* Only root may open a mapping. Its owner can open the program's descriptor instead. */
static void follow(struct listener *listener, const struct beacon *beacon)
{
    AUTO_FREE char *mapping =
        memory_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, beacon->pid, beacon->start, beacon->end);
    if (beacon->inode && (is_known(listener, beacon->inode) || admit_by_link(listener, mapping, beacon->pid)))
        return;
    AUTO_FREE char *folder = memory_format("/proc/%d/fd", beacon->pid);
    CLEANUP(string_vector_free) string_vector names = {0};
    file_list(AT_FDCWD, folder, &names);
    bool found = false;
    vector_each (name, &names) {
        AUTO_FREE char *link = memory_format("%s/%s", folder, *name);
        found |= admit_by_link(listener, link, beacon->pid);
    }
    struct stat status;
    if (!found && beacon->inode && lstat(mapping, &status) == 0)
        warnings_add(
            listener->producer.capture->model->warnings,
            "process %d: its trace is left out: it has closed the descriptor, so only root can open it",
            beacon->pid);
}

static beacon_vector take_beacons(struct listener *listener)
{
    WITH_LOCK(&listener->lock);
    beacon_vector beacons = listener->beacons;
    listener->beacons = (beacon_vector){0};
    return beacons;
}

/* A program connects to the trace socket before it maps its beacon, so in this order the socket wins. */
static void find_programs(struct listener *listener)
{
    AUTO_VECTOR beacon_vector beacons = take_beacons(listener);
    for (int file, pid; trace_socket_take(&listener->trace_socket, &file, &pid); close(file))
        admit(listener, file, pid, true);
    vector_each (beacon, &beacons)
        follow(listener, beacon);
}

static bool deliver(void *context)
{
    struct listener *listener = context;
    listener->batches += listener->samples.size != 0;
    return capture_deliver(listener->producer.capture, listener->worker, &listener->samples, "a program's trace",
                           listener->err);
}

/* Finds out first, so that the clock is read after a dead program's last event. */
static void find_the_dead(struct listener *listener)
{
    if (thread_now() - listener->checked_at < LIFE_CHECK_NS)
        return;
    listener->checked_at = thread_now();
    vector_each (program, &listener->programs)
        (*program)->dead = !traced_is_alive(*program);
}

/* Programs keep their order, so a thread's events before an exec precede those after it. */
static void close_finished(struct listener *listener, bool all)
{
    size_t kept = 0;
    vector_each (program, &listener->programs) {
        if (all || (*program)->dead)
            traced_close(*program);
        else
            listener->programs.items[kept++] = *program;
    }
    listener->programs.count = kept;
}

static bool listener_drain(struct producer *producer, struct worker *worker, bool last, struct error *err)
{
    struct listener *listener = container_of(producer, struct listener, producer);
    const struct capture *capture = producer->capture;
    find_programs(listener);
    if (!listener->programs.count)
        return true;
    find_the_dead(listener);
    struct transcript_pass pass = {&listener->samples, capture_stamp(capture, 0), capture->target,
                                   .since = capture->started_at};
    for (enum layout_clock clock = 0; clock < LAYOUT_CLOCKS; clock++)
        ticks_scale_update(&listener->scales[clock]);
    listener->worker = worker;
    listener->err = err;
    listener->batches = 0;
    vector_each (program, &listener->programs) {
        pass.scale = &listener->scales[(*program)->clock];
        pass.last = last || (*program)->dead;
        pass.runs_on = last && traced_is_alive(*program);
        if (!traced_read(*program, pass, deliver, listener))
            return false;
    }
    bool delivered = deliver(listener);
    close_finished(listener, last);
    if (listener->batches)
        listener->active_at = thread_now();
    return delivered;
}

static int listener_timeout(struct producer *producer, int longest)
{
    const struct listener *listener = container_of(producer, struct listener, producer);
    if (!listener->programs.count)
        return listener->trace_socket.callers.count ? MIN(longest, IDLE_INTERVAL_MS) : longest;
    if (listener->batches > 1)
        return 0;
    return MIN(longest, thread_now() - listener->active_at < BUSY_FOR_NS ? BUSY_INTERVAL_MS : IDLE_INTERVAL_MS);
}

struct producer *listener_new(size_t buffer_size, bool invites)
{
    struct listener *listener = memory_new(struct listener);
    listener->producer = (struct producer){listener_open, listener_close, .drain = listener_drain,
                                           .timeout = listener_timeout, .see_mapping = see_mapping};
    trace_socket_open(&listener->trace_socket, buffer_size ? buffer_size : DEFAULT_BUFFER_SIZE, invites);
    return &listener->producer;
}
