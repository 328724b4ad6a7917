/* Setting a capture up: choosing CPUs and ring sizes, and attaching to the target. */
#include "capture/capture.h"

#include "base/file.h"
#include "capture/clocks.h"
#include "capture/copy_sizes.h"
#include "capture/rings/standby.h"
#include "capture/sideband/tracker.h"
#include "capture/target/procfs.h"
#include "capture/target/relatives.h"
#include "perfdata/write/encoder.h"
#include "unwind/runtime/runtime.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/eventfd.h>

#define MAX_ATTACH_PASSES 16

/* From this many samples a second, a ring gets a worker to itself. */
#define WORKER_RATE 500

/* A sample's size has 16 bits, and the kernel does not shorten a callchain to fit. */
#define MAX_KERNEL_FRAMES 8000

/* A timer that is asked for more fires once a tick, and each sample would stand for too little time. */
static void fit_to_timer(struct perf_event_attr *attr, struct warnings *warnings)
{
    uint64_t shortest = clocks_timer_resolution(), most = NS_PER_SECOND / shortest;
    if (!attr->sample_period || (attr->freq ? attr->sample_freq <= most : attr->sample_period >= shortest))
        return;
    warnings_add(warnings, "sampling at %" PRIu64 " Hz, since this kernel's timers fire only at its ticks",
                 most);
    attr->sample_period = attr->freq ? most : shortest;
}

static void limit_frequencies(struct capture *capture)
{
    uint64_t max =
        (uint64_t)kernel_setting(capture->catalog->kernel, "perf_event_max_sample_rate", INT64_MAX);
    vector_each (event, &capture->event_fds.events.all) {
        struct perf_event_attr *attr = &(*event)->attr;
        if (event_is_clock(attr))
            fit_to_timer(attr, capture->model->warnings);
        if (attr->freq && attr->sample_freq > max) {
            warnings_add(capture->model->warnings,
                         "sampling at %" PRIu64 " Hz, the most that kernel.perf_event_max_sample_rate allows",
                         max);
            attr->sample_freq = max;
        }
    }
}

/* The kernel would fill this in by itself, but then no reader could tell which callchains it cut. */
static void limit_callchains(struct capture *capture)
{
    int64_t max = kernel_setting(capture->catalog->kernel, "perf_event_max_stack", 0);
    vector_each (event, &capture->event_fds.events.all) {
        struct perf_event_attr *attr = &(*event)->attr;
        if ((attr->sample_type & PERF_SAMPLE_CALLCHAIN) && !attr->sample_max_stack)
            attr->sample_max_stack = (uint16_t)MIN(max, MAX_KERNEL_FRAMES);
    }
}

static bool open_producers(struct capture *capture, struct error *err)
{
    vector_each (producer, &capture->producers) {
        (*producer)->capture = capture;
        if ((*producer)->read_samples)
            capture->sample_reader = *producer;
        if (!(*producer)->open(*producer, err))
            return false;
    }
    return true;
}

/* Copies that are stored keep the size that their attr gives, as perf's do. */
static bool may_trim_copies(const struct event_fds *event_fds)
{
    bool has_copies = false;
    vector_each (event, &event_fds->events.all) {
        if (!event_copies_stacks(&(*event)->attr))
            continue;
        if (!event_fds->plans.items[(*event)->index].unwinds)
            return false;
        has_copies = true;
    }
    return has_copies;
}

static bool open_rings(struct capture *capture, const int_vector *cpus, struct error *err)
{
    const struct events *events = &capture->event_fds.events;
    size_t wanted = 0;
    vector_each (event, &events->all)
        wanted = MAX(wanted, sampling_ring_wanted(&(*event)->attr));
    if (!capture->wanted_ring_size)
        capture->wanted_ring_size = rings_fit_memory(wanted, cpus->count);
    capture->rings.wakes_at_once = capture->sample_reader;
    capture->rings.events = events;
    if (!rings_open(&capture->rings, cpus, capture->wanted_ring_size, err))
        return false;
    rings_add_spares(&capture->rings, !capture->target->cpus.count);
    if (capture->sample_reader)
        return true;
    vector_each (owner, &capture->rings.samples)
        owner->backlog.events = may_trim_copies(&capture->event_fds) ? events : NULL;
    copy_sizes_plan(&capture->event_fds);
    size_t size = capture->rings.sample_size;
    vector_each (event, &events->all) {
        sampling_fit_stack_copy(&(*event)->attr, size);
        if ((*event)->attr.sample_stack_user + KIB > size)
            return error_set(err,
                             "rings of %zu KiB cannot hold a sample that copies %u bytes of stack; raise -m "
                             "or `ulimit -l`, or copy less",
                             size / KIB, (*event)->attr.sample_stack_user);
    }
    return true;
}

static bool attach_new_threads(struct capture *capture, int pid, struct map *attached, struct error *err)
{
    AUTO_VECTOR int_vector tids = {0};
    procfs_threads(pid, &tids);
    /* A thread whose FORK was seen has inherited its events, and would be sampled twice. */
    tracker_add_forked(capture->tracker, attached);
    bool is_whole = target_has_process(capture->target, pid);
    vector_each (tid, &tids) {
        if (map_get(attached, (uint32_t)*tid))
            continue;
        map_put(attached, (uint32_t)*tid, attached);
        if (!event_fds_open(&capture->event_fds, *tid,
                            is_whole || int_vector_has(&capture->target->tids, *tid), err))
            return false;
    }
    return true;
}

static bool attach(struct capture *capture, struct error *err)
{
    const struct target *target = capture->target;
    if (target->whole_cpus)
        return event_fds_open(&capture->event_fds, -1, true, err);
    if (target->command_pid) {
        vector_push(&capture->pids, target->command_pid);
        return event_fds_open(&capture->event_fds, target->command_pid, true, err);
    }
    if (!target_processes(target, &capture->pids, err))
        return false;
    /* Threads start others while we attach, so look again until a pass opens nothing. */
    CLEANUP(map_free) struct map attached = {0};
    for (int pass = 0; pass < MAX_ATTACH_PASSES; pass++) {
        size_t before = capture->event_fds.thread_count;
        if (target_takes_newcomers(target))
            relatives_add_newcomers(&capture->pids, capture->catalog->kernel);
        vector_each (pid, &capture->pids)
            if (!attach_new_threads(capture, *pid, &attached, err))
                return false;
        if (capture->event_fds.thread_count == before)
            break;
    }
    return true;
}

static bool check_something_is_sampled(const struct capture *capture, struct error *err)
{
    const struct events *events = &capture->event_fds.events;
    if (!event_fds_sideband_event(&capture->event_fds)->ids.count)
        return error_set(err, "cannot record: the target exited before it could be attached");
    vector_each (ring, &capture->rings.samples)
        if (event_fds_cover(&capture->event_fds, ring->cpu))
            return true;
    return error_set(err, "cannot record %s: the target has exited, or none of the chosen CPUs counts it",
                     events->all.items[0]->name);
}

/* Each worker has caches of its own, so at a low rate one reads several rings. */
static unsigned count_readers(const struct capture *capture, size_t rings)
{
    if (capture->sampling->overwrite)
        return 0;
    uint64_t rate = capture->sampling->burst_share ? WORKER_RATE : 0;
    vector_each (event, &capture->event_fds.events.all)
        rate += (*event)->attr.freq ? (*event)->attr.sample_freq : WORKER_RATE;
    size_t needed = (rings * MIN(rate, WORKER_RATE) + WORKER_RATE - 1) / WORKER_RATE;
    return (unsigned)MIN(needed, thread_usable_cpus());
}

static bool has_cpu_events(const struct capture *capture)
{
    vector_each (producer, &capture->producers)
        if ((*producer)->reopen)
            return true;
    return capture->target->whole_cpus;
}

bool capture_try(struct capture *capture, struct warnings *warnings, struct error *err)
{
    const struct target *target = capture->target;
    const struct kernel *kernel = capture->catalog->kernel;
    capture->source = capture_source;
    capture->round = 1;
    capture->started_at = capture->keep_from = UINT64_MAX;
    capture->rings =
        (struct rings){kernel, capture->sampling, .needed = rights_needed(target, capture->chosen, false)};
    capture->event_fds = (struct event_fds){kernel, target, &capture->rings,
                                            .starts_on_exec = target_is_command(target) && !capture->delay};
    capture->model = model_new(&(struct object_search){0}, warnings);
    capture->model->objects->origin =
        (struct object_origin){.live = true,
                               .may_read_memory = target_may_be_read(target),
                               .same_host = true,
                               .same_release = true,
                               .is_amended = true,
                               .monotonic_clock = capture->sampling->clock == CLOCK_MONOTONIC};
    /* Backward rings are unwound long after their samples, and branch records go with native frames. */
    bool has_branches = capture->sampling->burst_share || capture->sampling->branch_filter;
    if (target_may_be_read(target) && !capture->sampling->overwrite && !has_branches)
        capture->model->runtimes =
            runtimes_new(capture->model->objects, (struct sample_clock){clocks_now, capture->sampling->clock},
                         capture->sampling->interpreter_frames);
    sem_init(&capture->ready, 0, 0);
    capture->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (capture->stop_fd < 0)
        return error_system(err, errno, "cannot start recording");
    if (!event_fds_plan(&capture->event_fds, capture->chosen, err) ||
        !target_check_cpus(target, kernel, "record", &capture->rings.online, err))
        return false;
    limit_frequencies(capture);
    limit_callchains(capture);
    capture->cpus_followed_at = capture_now(capture);
    hotplug_open(&capture->hotplug, kernel, &capture->rings.online, has_cpu_events(capture));

    const int_vector *cpus = target->cpus.count ? &target->cpus : &capture->rings.online;
    capture->jobs = 1 + count_readers(capture, cpus->count);
    capture->drained_rounds = memory_zeroed(capture->jobs, sizeof *capture->drained_rounds);
    capture->standby = standby_open(capture, err);
    if (!capture->standby)
        return false;
    /* The sample rings take what the producers leave of the locked memory. */
    if (!open_producers(capture, err) || !open_rings(capture, cpus, err))
        return false;
    event_fds_plan_sideband(&capture->event_fds);
    capture->tracker = tracker_open(capture);
    return attach(capture, err) && check_something_is_sampled(capture, err);
}

bool capture_open(struct capture *capture, struct warnings *warnings, struct error *err)
{
    if (!capture_try(capture, warnings, err))
        return false;
    tracker_synthesize_start(capture->tracker);
    return true;
}

void capture_close(struct capture *capture)
{
    if (capture->model) {
        file_close(&capture->stop_fd);
        sem_destroy(&capture->ready);
    }
    hotplug_close(&capture->hotplug);
    standby_close(capture->standby);
    tracker_close(capture->tracker);
    event_fds_close(&capture->event_fds);
    vector_each (producer, &capture->producers) {
        vector_free(&(*producer)->fds);
        (*producer)->close(*producer);
    }
    vector_free(&capture->producers);
    rings_close(&capture->rings);
    vector_free(&capture->pids);
    free((void *)capture->drained_rounds);
    if (capture->model)
        runtimes_free(capture->model->runtimes);
    model_free(capture->model);
}

void capture_describe_events(const struct capture *capture, struct events *stored)
{
    const struct event_fds *event_fds = &capture->event_fds;
    vector_each (live, &event_fds->events.all) {
        struct perf_event_attr attr = (*live)->attr;
        if (event_fds->plans.items[(*live)->index].unwinds)
            attr = encoder_unwound_attr(attr);
        /* This says which kind of core it was, even if the kernel did not need to be told. */
        const struct choice *choice = event_fds->plans.items[(*live)->index].choice;
        if (choice && abi_has_extended_type(&choice->attr))
            attr.config = choice->attr.config;
        /* These change nothing in the file, and older readers refuse them. */
        abi_set_flag(&attr, ABI_FLAG_BUILD_ID, false);
        if (!(attr.sample_type & PERF_SAMPLE_READ))
            attr.read_format &= ~(ABI_FORMAT_LOST | SAMPLING_READ_TIMES);
        /* What was in a backward ring is stored in time order. */
        attr.write_backward = 0;
        if (!attr.use_clockid)
            attr.clockid = 0;
        struct event *event = events_add(stored, &attr);
        event->leader = (*live)->leader;
        event_set_name(event, (*live)->name);
        vector_each (id, &(*live)->ids)
            events_add_id(stored, event, *id);
    }
}

uint64_t capture_now(const struct capture *capture)
{
    return clocks_now(capture->sampling->clock);
}

struct sideband_stamp capture_stamp(const struct capture *capture, uint64_t time)
{
    const struct event *event = event_fds_sideband_event(&capture->event_fds);
    return (struct sideband_stamp){&event->attr, {.time = time, .id = event->ids.items[0]}};
}
