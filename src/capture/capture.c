/* Setting a capture up: choosing CPUs and ring sizes, and attaching to the target. */
#include "capture/capture.h"

#include "base/file.h"
#include "capture/drain.h"
#include "capture/procfs.h"
#include "perfdata/write/encoder.h"
#include "process/gc.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define MAX_ATTACH_PASSES 16
#define ENOUGH_COUNTED 0.95
#define PACING_RING (128 * KIB)
#define GC_INTERVAL (2 * NS_PER_SECOND)

static bool choose_cpus(const struct capture_request *request, int_vector *online, struct error *err)
{
    if (!kernel_online_cpus(request->kernel, online, err))
        return false;
    vector_each (cpu, &request->target->cpus)
        if (!int_vector_has(online, *cpu))
            return error_set(err, "cannot record CPU %d: it is offline, or does not exist", *cpu);
    return true;
}

static void limit_frequencies(struct capture *capture)
{
    uint64_t most =
        (uint64_t)kernel_setting(capture->event_fds.kernel, "perf_event_max_sample_rate", INT64_MAX);
    vector_each (event, &capture->event_fds.events.all) {
        struct perf_event_attr *attr = &(*event)->attr;
        if (attr->freq && attr->sample_freq > most) {
            warnings_add(capture->model->warnings,
                         "sampling at %" PRIu64 " Hz, the most that kernel.perf_event_max_sample_rate allows",
                         most);
            attr->sample_freq = most;
        }
    }
}

static size_t choose_ring_size(const struct capture *capture, size_t ring_count)
{
    if (capture->event_fds.plans.items[0].by_bursts)
        return PACING_RING;
    size_t size = 0;
    vector_each (event, &capture->event_fds.events.all)
        size = MAX(size, sampling_ring_wanted(&(*event)->attr));
    return rings_fit_memory(size, ring_count);
}

static bool open_rings(struct capture *capture, const struct capture_request *request, struct error *err)
{
    int_vector online = {0};
    const int_vector *sampled = request->target->cpus.count ? &request->target->cpus : &online;
    bool opened = choose_cpus(request, &online, err);
    if (opened) {
        capture->wanted_ring_size =
            request->ring_size ? request->ring_size : choose_ring_size(capture, sampled->count);
        struct rings_request rings = {request->kernel, request->sampling, sampled, &online,
                                      capture->wanted_ring_size};
        struct rings_request for_waits = rings;
        for_waits.size = request->ring_size;
        opened = wall_open_rings(&capture->wall, &for_waits, err) && rings_open(&capture->rings, &rings, err);
    }
    vector_free(&online);
    if (!opened || request->sampling->burst_share)
        return opened;
    size_t size = capture->rings.sample_size;
    vector_each (event, &capture->event_fds.events.all) {
        sampling_fit_stack_copy(&(*event)->attr, size);
        if ((*event)->attr.sample_stack_user + KIB > size)
            return error_set(err,
                             "rings of %zu KiB cannot hold a sample that copies %u bytes of stack; raise -m "
                             "or `ulimit -l`, or copy less",
                             size / KIB, (*event)->attr.sample_stack_user);
    }
    return true;
}

static bool is_sampled(const struct target *target, int pid, int tid)
{
    bool sampled = int_vector_has(&target->tids, tid);
    vector_each (wanted, &target->pids)
        sampled |= *wanted == pid || procfs_process_of(*wanted) == pid;
    return sampled;
}

/* One look at the target's threads. Sets *found if any of them was new. */
static bool attach_new_threads(struct capture *capture, struct map *attached, bool *found, struct error *err)
{
    const struct target *target = capture->event_fds.target;
    int_vector tids = {0}, born = {0};
    bool fine = true;
    vector_each (pid, &capture->tracker.roots) {
        tids.count = born.count = 0;
        procfs_threads(*pid, &tids);
        /* A thread whose birth was seen has inherited its events, and would be sampled twice. */
        tracker_new_threads(&capture->tracker, &born);
        vector_each (tid, &born)
            map_put(attached, (uint32_t)*tid, attached);
        vector_each (tid, &tids) {
            if (!fine || map_get(attached, (uint32_t)*tid))
                continue;
            map_put(attached, (uint32_t)*tid, attached);
            *found = true;
            fine = event_fds_open(&capture->event_fds, &capture->rings, *tid, is_sampled(target, *pid, *tid),
                                  err);
        }
    }
    vector_free(&tids);
    vector_free(&born);
    return fine;
}

static bool attach(struct capture *capture, struct error *err)
{
    const struct target *target = capture->event_fds.target;
    if (target->whole_cpus || target->command_pid)
        return event_fds_open(&capture->event_fds, &capture->rings,
                              target->whole_cpus ? -1 : target->command_pid, true, err);
    struct map attached = {0};
    bool fine = target_processes(target, &capture->tracker.roots, err), found = true;
    /* Threads start others while we attach, so look again until there is none that we lack. */
    for (int pass = 0; fine && found && pass < MAX_ATTACH_PASSES; pass++) {
        found = false;
        fine = attach_new_threads(capture, &attached, &found, err);
    }
    map_free(&attached);
    return fine;
}

static bool check_something_is_sampled(const struct capture *capture, struct error *err)
{
    const struct event_fds *event_fds = &capture->event_fds;
    if (!event_fds_sideband_event(event_fds)->ids.count)
        return error_set(err, "cannot record: the target exited before it could be attached");
    vector_each (event, &event_fds->events.all)
        if ((*event)->ids.count && event_fds->plans.items[(*event)->index].choice)
            return true;
    return error_set(err, "cannot record %s: the target has exited, or none of the chosen CPUs counts it",
                     event_fds->events.all.items[0]->name);
}

static bool open_pacers(struct capture *capture, const struct capture_request *request, struct error *err)
{
    while (request->sampling->burst_share && capture->pacers.count < capture->jobs - 1) {
        vector_push(&capture->pacers, (struct pacer){0});
        if (!pacer_open(vector_last(&capture->pacers), request->kernel,
                        capture->event_fds.events.all.items[0], request->sampling->burst_share,
                        &capture->stopping, err))
            return false;
    }
    return true;
}

bool capture_open(struct capture *capture, const struct capture_request *request, struct model *model,
                  struct error *err)
{
    const struct target *target = request->target;
    *capture =
        (struct capture){.source = drain_source,
                         .model = model,
                         .event_fds = {request->kernel, target},
                         .round = 1,
                         .keep_from = UINT64_MAX,
                         .starts_on_exec = target->command_pid && !target->whole_cpus && !request->delayed};
    model->objects->origin =
        (struct object_origin){.live = true,
                               .same_host = true,
                               .same_release = true,
                               .monotonic_clock = request->sampling->clock == CLOCK_MONOTONIC};
    capture->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (capture->stop_fd < 0)
        return error_system(err, errno, "cannot start recording");
    if (!wall_plan(&capture->wall, &capture->event_fds, request->sampling, request->catalog, err) ||
        !event_fds_plan(&capture->event_fds, request->chosen, request->sampling, capture->starts_on_exec,
                        err))
        return false;
    limit_frequencies(capture);
    if (!open_rings(capture, request, err))
        return false;
    tracker_open(&capture->tracker, model, &capture->event_fds, &capture->rings, &capture->listener);
    listener_open(&capture->listener, request->trace_socket, &capture->event_fds, capture->tracker.lane,
                  model->warnings);
    if (!attach(capture, err) || !check_something_is_sampled(capture, err))
        return false;
    /* A security module may have denied a program its beacon. */
    vector_each (pid, &capture->tracker.roots)
        listener_look_at_process(&capture->listener, *pid);
    tracker_describe_start(&capture->tracker);

    size_t ring_count = capture->rings.samples.count, usable = thread_usable_cpus();
    capture->jobs = 1 + (capture->rings.backward ? 0 : (unsigned)MIN(ring_count, usable));
    capture->drained_rounds = memory_zeroed(capture->jobs, sizeof *capture->drained_rounds);
    while (capture->lost_by_ring.count < ring_count)
        vector_push(&capture->lost_by_ring, 0);
    return open_pacers(capture, request, err);
}

void capture_close(struct capture *capture)
{
    if (!capture->model)
        return;
    vector_each (pacer, &capture->pacers)
        pacer_close(pacer);
    vector_free(&capture->pacers);
    listener_close(&capture->listener);
    tracker_close(&capture->tracker);
    event_fds_close(&capture->event_fds);
    rings_close(&capture->rings);
    wall_close(&capture->wall);
    file_close(&capture->stop_fd);
    free((void *)capture->drained_rounds);
    vector_free(&capture->lost_by_ring);
}

void capture_describe_events(const struct capture *capture, struct events *stored)
{
    const struct event_fds *event_fds = &capture->event_fds;
    vector_each (live, &event_fds->events.all) {
        struct perf_event_attr attr = (*live)->attr;
        if (event_fds->plans.items[(*live)->index].unwinds)
            attr = encoder_unwound_attr(attr);
        /* It changes nothing in the file, and older readers refuse it. */
        if (!(attr.sample_type & PERF_SAMPLE_READ))
            attr.read_format &= ~(ABI_FORMAT_LOST | SAMPLING_READ_TIMES);
        /* What was in a backward ring is stored in time order. */
        attr.write_backward = 0;
        struct event *event = events_add(stored, &attr);
        event->leader = (*live)->leader;
        event_set_name(event, (*live)->name);
        vector_each (id, &(*live)->ids)
            events_add_id(stored, event, *id);
    }
}

uint64_t capture_now(const struct capture *capture)
{
    return ticks_of_kernel_clock(event_fds_sideband_event(&capture->event_fds)->attr.clockid);
}

void capture_start(struct capture *capture)
{
    listener_start(&capture->listener);
    if (!capture->starts_on_exec)
        event_fds_start(&capture->event_fds);
    wall_start(&capture->wall, &capture->tracker, capture->starts_on_exec);
}

bool capture_round_is_over(const struct capture *capture)
{
    for (unsigned i = 0; i < capture->jobs; i++)
        if (capture->drained_rounds[i] != capture->round)
            return false;
    return true;
}

void capture_gc_if_due(struct capture *capture)
{
    if (capture->settled - capture->last_gc < GC_INTERVAL && !gc_is_urgent(capture->model))
        return;
    capture->last_gc = capture->settled;
    capture->wants_gc = true;
}

void capture_begin_round(struct capture *capture)
{
    model_retire(capture->model, MIN(capture->settled, capture->keep_from));
    gc_finish(capture->model);
    if (capture->wants_gc)
        gc_begin(capture->model);
    capture->wants_gc = false;
    /* When this round is over, a record from before the last began will have had a whole round to arrive. */
    capture->settled = MAX(capture->settled, capture->round_began);
    capture->round_began = capture_now(capture);
    capture->round++;
}

void capture_stop(struct capture *capture)
{
    if (!capture->stopped_at)
        capture->stopped_at = capture_now(capture);
    wall_stop(&capture->wall);
    event_fds_stop(&capture->event_fds);
    capture->source.interrupt(&capture->source);
}

static void note_new_cpus(const struct capture *capture)
{
    int_vector online = {0}, known = {0};
    vector_each (ring, &capture->rings.sideband)
        vector_push(&known, ring->cpu);
    kernel_online_cpus(capture->event_fds.kernel, &online, &(struct error){0});
    vector_each (cpu, &online)
        if (!int_vector_has(&known, *cpu))
            warnings_add(capture->model->warnings,
                         "CPU %d came online during the recording, and was not recorded", *cpu);
    vector_free(&online);
    vector_free(&known);
}

void capture_conclude(struct capture *capture)
{
    double counted = event_fds_share_counted(&capture->event_fds, capture->rings.samples.count);
    if (counted < ENOUGH_COUNTED)
        warnings_add(
            capture->model->warnings,
            "hardware events were sampled for only %.0f%% of the time: they took turns at the counters, or "
            "ran on CPUs that lack them; try fewer events",
            100 * counted);
    note_new_cpus(capture);
    model_advance(capture->model, UINT64_MAX);
    capture->settled = MAX(capture->settled, capture_now(capture));
}
