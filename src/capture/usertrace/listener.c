#include "capture/usertrace/listener.h"

#include "base/file.h"
#include "base/text.h"

#include <inttypes.h>
#include <unistd.h>

/* Writers make no system call, so nothing wakes us: look often while there have been events lately. */
#define BUSY_INTERVAL_MS 1
#define IDLE_INTERVAL_MS 10
#define BUSY_FOR_NS (200 * NS_PER_MS)

#define LIFE_CHECK_NS (50 * NS_PER_MS)

void listener_open(struct listener *listener, struct trace_socket *trace_socket,
                   const struct event_fds *event_fds, uint32_t lane, struct warnings *warnings)
{
    *listener = (struct listener){trace_socket, event_fds, warnings, lane, UINT64_MAX};
    for (enum layout_clock clock = 0; clock < LAYOUT_CLOCKS; clock++)
        ticks_scale_open(&listener->scales[clock], clock, event_fds_sideband_event(event_fds)->attr.clockid);
}

void listener_close(struct listener *listener)
{
    vector_each (program, &listener->programs)
        traced_close(*program);
    vector_free(&listener->programs);
    vector_free(&listener->beacons);
    buffer_free(&listener->samples);
}

void listener_start(struct listener *listener)
{
    listener->since = ticks_of_kernel_clock(event_fds_sideband_event(listener->event_fds)->attr.clockid);
}

static void add_beacon(struct listener *listener, struct beacon beacon)
{
    WITH_LOCK(&listener->lock);
    if (!listener->trace_socket->is_unwanted)
        vector_push(&listener->beacons, beacon);
}

void listener_look_at_process(struct listener *listener, int pid)
{
    add_beacon(listener, (struct beacon){pid});
}

bool listener_look_at_mapping(struct listener *listener, const struct sideband_mmap *mmap)
{
    if (!text_equal(mmap->path, LAYOUT_PATH))
        return false;
    /* Recording whole CPUs must not change what every program on them does. */
    if (!listener->event_fds->target->whole_cpus)
        add_beacon(listener, (struct beacon){mmap->pid, mmap->start, mmap->start + mmap->size, mmap->inode});
    return true;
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
        traced_open(file, pid, &listener->trace_socket->invitation, invited, listener->warnings);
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
            listener->warnings,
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
    beacon_vector beacons = take_beacons(listener);
    for (int file, pid; trace_socket_take(listener->trace_socket, &file, &pid); close(file))
        admit(listener, file, pid, true);
    vector_each (beacon, &beacons)
        follow(listener, beacon);
    vector_free(&beacons);
}

struct delivery {
    struct listener *listener;
    struct worker *worker;
    struct error *err;
    unsigned batches;
};

static bool deliver(void *context)
{
    struct delivery *delivery = context;
    struct listener *listener = delivery->listener;
    struct batch batch = {.records = buffer_bytes(&listener->samples),
                          .events = &listener->event_fds->events,
                          .lane = listener->lane,
                          .file = "a program's trace"};
    listener->samples.size = 0;
    delivery->batches += batch.records.size != 0;
    return !batch.records.size || worker_take_batch(delivery->worker, &batch, delivery->err);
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

/*
 * Programs stay in the order that they came in, so a thread's events before an exec precede those after it.
 */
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

bool listener_drain(struct listener *listener, struct worker *worker, bool last, struct error *err)
{
    find_programs(listener);
    if (!listener->programs.count)
        return true;
    find_the_dead(listener);
    const struct event *event = event_fds_sideband_event(listener->event_fds);
    struct transcript_pass pass = {.out = &listener->samples,
                                   .stamp = {&event->attr, {.id = event->ids.items[0]}},
                                   .target = listener->event_fds->target,
                                   .since = listener->since};
    for (enum layout_clock clock = 0; clock < LAYOUT_CLOCKS; clock++)
        ticks_scale_update(&listener->scales[clock]);

    struct delivery delivery = {listener, worker, err};
    bool fine = true;
    for (size_t i = 0; fine && i < listener->programs.count; i++) {
        pass.scale = &listener->scales[listener->programs.items[i]->clock];
        pass.last = last || listener->programs.items[i]->dead;
        pass.runs_on = last && traced_is_alive(listener->programs.items[i]);
        fine = traced_read(listener->programs.items[i], pass, deliver, &delivery);
    }
    fine = fine && deliver(&delivery);
    close_finished(listener, last);
    if (delivery.batches)
        listener->active_at = thread_now();
    listener->flooded = delivery.batches > 1;
    return fine;
}

int listener_patience(const struct listener *listener, int longest)
{
    if (listener->trace_socket->callers.count)
        longest = MIN(longest, IDLE_INTERVAL_MS);
    if (!listener->programs.count)
        return longest;
    return listener->flooded                                  ? 0
           : thread_now() - listener->active_at < BUSY_FOR_NS ? BUSY_INTERVAL_MS
                                                              : IDLE_INTERVAL_MS;
}
