#include "capture/copy_sizes.h"

#include "capture/target/procfs.h"

#include <sys/ioctl.h>
#include <sys/resource.h>

/* Half of the ids that a pipe stream can list for an event. */
#define MAX_DESCRIPTORS 4096

/* Returns 0 unless the size is ours to choose, and the event loses nothing by a moment of being disabled. */
static uint32_t usual_size(const struct event_plan *plan, struct perf_event_attr attr, size_t ring_size)
{
    if (!plan->unwinds || attr.sample_stack_user || !sampling_known_rate(&attr))
        return 0;
    if (plan->choice->in_group || plan->choice->reads_group || attr.write_backward)
        return 0;
    sampling_fit_stack_copy(&attr, ring_size);
    return attr.sample_stack_user;
}

/* The user's events share the rings, so they share a ladder or have none. */
static struct copy_ladder make_ladder(const struct event_fds *event_fds)
{
    size_t ring_size = event_fds->rings->sample_size;
    uint32_t shared = 0;
    uint64_t rate = 0;
    vector_each (event, &event_fds->events.all) {
        const struct event_plan *plan = &event_fds->plans.items[(*event)->index];
        if (!plan->choice)
            continue;
        uint32_t size = usual_size(plan, (*event)->attr, ring_size);
        if (!size || (shared && size != shared))
            return (struct copy_ladder){0};
        shared = size;
        rate += sampling_known_rate(&(*event)->attr);
    }
    return copy_ladder_make(shared, ring_size, rate);
}

/* Those that events will be opened on. Whole CPUs count as one. */
static size_t count_threads(const struct target *target)
{
    AUTO_VECTOR int_vector pids = {0};
    struct error ignored; /* attaching fails in the same way */
    if (target->whole_cpus || target->command_pid || !target_processes(target, &pids, &ignored))
        return 1;
    size_t count = 0;
    vector_each (pid, &pids) {
        AUTO_VECTOR int_vector tids = {0};
        procfs_threads(*pid, &tids);
        count += tids.count;
    }
    return count;
}

/* Half of the limit is left for binaries, producers, and threads that start meanwhile. */
static bool has_descriptors(const struct event_fds *event_fds)
{
    size_t per_thread = event_fds->events.all.count * COPY_LADDER_RUNGS + 1; /* with the side-band's */
    size_t per_cpu = count_threads(event_fds->target) * per_thread + 2;      /* with the rings' own */
    size_t needed = per_cpu * event_fds->rings->sideband.count;
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && needed <= MIN(limit.rlim_cur / 2, MAX_DESCRIPTORS);
}

void copy_sizes_plan(const struct event_fds *event_fds)
{
    struct copy_ladder ladder = make_ladder(event_fds);
    if (!ladder.count || !has_descriptors(event_fds))
        return;
    /* A spare ring may be smaller than the others. */
    vector_each (ring, &event_fds->rings->samples) {
        if (!ring->is_spare) {
            ring->ladder = ladder;
            ring->copy_size = ladder.sizes[ladder.rung];
        }
    }
}

/* A ring of -1 disconnects them. */
static bool set_output(const struct event_fds *event_fds, const struct cpu_ring *ring, uint32_t size,
                       int ring_fd)
{
    vector_each (event_fd, &event_fds->open)
        if (event_fd->ring == ring && event_fd->copy_size == size &&
            ioctl(event_fd->fd, PERF_EVENT_IOC_SET_OUTPUT, ring_fd) != 0)
            return false;
    return true;
}

static void disable_idle(const struct event_fds *event_fds, const struct cpu_ring *ring)
{
    vector_each (event_fd, &event_fds->open)
        if (event_fd->ring == ring && event_fd_is_idle(event_fd))
            ioctl(event_fd->fd, PERF_EVENT_IOC_DISABLE, 0);
}

static void enable_chosen(const struct event_fds *event_fds, const struct cpu_ring *ring)
{
    vector_each (event_fd, &event_fds->open) {
        bool is_paused = event_fds->has_stopped || event_fds->plans.items[event_fd->event->index].is_paused;
        if (event_fd->ring == ring && event_fd->copy_size == ring->copy_size && !is_paused)
            ioctl(event_fd->fd, PERF_EVENT_IOC_ENABLE, 0);
    }
}

/*
 * A task that forks during an ioctl can hand its child the state from before. Inherited events write through
 * the descriptor, so disconnecting the old one keeps such a child from being sampled twice.
 */
static void switch_size(struct event_fds *event_fds, struct cpu_ring *ring, uint32_t size)
{
    WITH_LOCK(&event_fds->lock);
    uint32_t old_size = ring->copy_size;
    /* This comes first because it may wait for an RCU grace period. */
    if (!set_output(event_fds, ring, size, ring->fd))
        return;
    ring->copy_size = size;
    disable_idle(event_fds, ring);
    set_output(event_fds, ring, old_size, -1);
    enable_chosen(event_fds, ring);
    ring->drains_at_size = 1;
    event_fds->next_alive = 0;
}

/* For such a child, which would otherwise not be sampled at all. */
static void repeat_switch(struct event_fds *event_fds, const struct cpu_ring *ring)
{
    WITH_LOCK(&event_fds->lock);
    disable_idle(event_fds, ring);
    enable_chosen(event_fds, ring);
}

void copy_sizes_follow(struct event_fds *event_fds, struct cpu_ring *ring, const struct copy_needs *needs,
                       uint64_t lost)
{
    copy_ladder_update(&ring->ladder, needs, lost);
    uint32_t size = ring->ladder.sizes[ring->ladder.rung];
    if (size != ring->copy_size) {
        switch_size(event_fds, ring, size);
    } else if (ring->drains_at_size) {
        /* Nothing says when such a fork is over, so repeat it ever more seldom. */
        ring->drains_at_size++;
        if (__builtin_popcountll(ring->drains_at_size) == 1)
            repeat_switch(event_fds, ring);
    }
}
