#include "capture/event_fds.h"

#include "base/file.h"
#include "capture/soft_lbr/pacer.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* For the output, and for the binaries that are opened as they are mapped. */
#define SPARE_DESCRIPTORS 8

static void add_event(struct event_fds *event_fds, struct perf_event_attr attr, const char *name,
                      struct event_fd_plan plan)
{
    attr.inherit = !event_fds->target->whole_cpus && !event_fds->target->no_inherit;
    event_set_name(events_add(&event_fds->events, &attr), name);
    vector_push(&event_fds->plans, plan);
}

static bool plan_choice(struct event_fds *event_fds, const selection *chosen, size_t index,
                        const struct sampling *sampling, bool start_on_exec, struct error *err)
{
    const struct choice *choice = &chosen->items[index];
    struct event_fd_plan plan = {.choice = choice, .cgroup = -1, .by_bursts = sampling->burst_share};
    struct perf_event_attr attr;
    if (!sampling_make_attr(sampling, choice, &attr, &plan.unwinds, err))
        return false;
    /* Members follow their leader. If it reads them, they only count. */
    bool leads = choice->leader == index;
    attr.disabled = leads;
    attr.enable_on_exec = leads && start_on_exec;
    if (!leads && chosen->items[choice->leader].reads_group) {
        attr.freq = 0;
        attr.sample_period = 0;
    }
    if (choice->cgroup && (plan.cgroup = target_open_cgroup(choice->cgroup, err)) < 0)
        return false;
    add_event(event_fds, attr, choice->name, plan);
    event_fds->events.all.items[index]->leader = (uint32_t)choice->leader;
    return true;
}

static void plan_extra(struct event_fds *event_fds, struct event_fd_extra *extra, bool start_on_exec)
{
    extra->index = (uint32_t)event_fds->events.all.count;
    add_event(
        event_fds, extra->listed, extra->name,
        (struct event_fd_plan){.cgroup = -1, .extra = extra, .unwinds = event_has_stacks(&extra->listed)});
    extra->opened.inherit = event_fds->events.all.items[extra->index]->attr.inherit;
    extra->opened.disabled = 1;
    extra->opened.enable_on_exec = start_on_exec;
}

bool event_fds_plan(struct event_fds *event_fds, const selection *chosen, const struct sampling *sampling,
                    bool start_on_exec, struct error *err)
{
    for (size_t i = 0; i < chosen->count; i++)
        if (!plan_choice(event_fds, chosen, i, sampling, start_on_exec, err))
            return false;

    struct perf_event_attr attr = sampling_dummy_attr(sampling);
    if (sampling->switch_events) {
        struct perf_event_attr switches = attr;
        switches.context_switch = switches.disabled = 1;
        switches.enable_on_exec = start_on_exec;
        const char *cgroup = chosen->items[0].cgroup;
        add_event(event_fds, switches, "dummy:u",
                  (struct event_fd_plan){.cgroup = cgroup ? target_open_cgroup(cgroup, err) : -1});
    }
    vector_each (event, &event_fds->events.all)
        (*event)->attr.write_backward = sampling->overwrite;
    for (size_t i = 0; i < event_fds->extra_count; i++)
        plan_extra(event_fds, &event_fds->extras[i], start_on_exec);
    attr.mmap = attr.mmap2 = attr.build_id = attr.comm = attr.comm_exec = attr.task = attr.ksymbol = 1;
    attr.mmap_data = sampling->data_addresses;
    attr.sample_type |= PERF_SAMPLE_RAW;
    add_event(event_fds, attr, "dummy:u", (struct event_fd_plan){.cgroup = -1});
    /* A thread that is not sampled can still map code for one that is. */
    (*vector_last(&event_fds->events.all))->attr.inherit = !event_fds->target->whole_cpus;
    return true;
}

static bool explain_refusal(const struct event_fds *event_fds, const struct event *event,
                            struct kernel_place place, struct error *err)
{
    if (event_fds->target->whole_cpus)
        return rings_explain_refusal(event_fds->kernel, "whole CPUs and cgroups need", 0, err);
    if (event->attr.type == PERF_TYPE_TRACEPOINT)
        return rings_explain_refusal(event_fds->kernel, "tracepoints need", -1, err);
    if (!event->attr.exclude_kernel && event_fds->plans.items[event->index].choice->chose_modes)
        return rings_explain_refusal(event_fds->kernel, "samples in the kernel need", 1, err);
    if (place.pid == event_fds->target->command_pid)
        return rings_explain_refusal(event_fds->kernel, "this event needs", 1, err);
    (void)error_set(err, "thread %d belongs to another user, or may not be traced", place.pid);
    err->code = EACCES;
    return false;
}

static bool explain_failure(const struct event_fds *event_fds, const struct event *event,
                            struct kernel_place place, int code, struct error *err)
{
    const struct perf_event_attr *attr = &event->attr;
    bool unsupported = code == ENOENT || code == ENODEV || code == EOPNOTSUPP || code == ENXIO;
    if (code == EACCES || code == EPERM) {
        explain_refusal(event_fds, event, place, err);
    } else if (code == EMFILE || code == ENFILE) {
        rings_explain_exhaustion(err);
    } else if (code != ENOENT && (unsupported || code == EINVAL) &&
               (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)) {
        (void)error_set(err,
                        "it has no branch record on this machine, which -b, -j and --call-graph lbr need");
    } else if (unsupported) {
        (void)error_set(err, "this machine cannot sample it%s", attr->precise_ip ? " precisely" : "");
        (void)error_hint(err, attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT
                                  ? "see `ringside list`"
                                  : "a virtual machine often has no hardware counters; see `ringside list`, "
                                    "or use -e cpu-clock");
    } else if (code == EINVAL && (attr->sample_type & PERF_SAMPLE_READ) && attr->inherit) {
        (void)error_set(err, "before Linux 6.12, :S needs --no-inherit or -a");
    } else if (code == EINVAL && (attr->read_format & SAMPLING_READ_TIMES) &&
               attr->clockid != CLOCK_MONOTONIC && attr->clockid != CLOCK_MONOTONIC_RAW) {
        (void)error_set(err, "hardware events can be timed only by -k monotonic or -k raw");
    } else if (code == ENOSPC && attr->type == PERF_TYPE_BREAKPOINT) {
        (void)error_set(err, "the CPU's breakpoint registers are all in use");
    } else if (code == EOVERFLOW) {
        (void)error_set(err, "the stack depth is above kernel.perf_event_max_stack");
    } else {
        (void)error_system(err, code, "the kernel refused it");
    }
    return event_fds->plans.items[event->index].choice ? error_prefix(err, "cannot record %s", event->name)
                                                       : error_prefix(err, "cannot record");
}

static int open_descriptor(struct event_fds *event_fds, struct event *event, struct kernel_place place)
{
    struct event_fd_plan *plan = &event_fds->plans.items[event->index];
    if (plan->by_bursts) {
        struct perf_event_attr clock = pacer_clock_attr(event->attr);
        return kernel_open_adapting(event_fds->kernel, &clock, place, (struct kernel_leeway){0});
    }
    if (plan->extra)
        return event_fds->kernel->open_event(&plan->extra->opened, place);
    if (plan->adapted)
        return event_fds->kernel->open_event(&event->attr, place);
    const struct choice *choice = plan->choice;
    struct kernel_leeway leeway = {.kernel_mode = choice && !choice->chose_modes &&
                                                  event->attr.type != PERF_TYPE_TRACEPOINT,
                                   .precision = choice && choice->most_precise};
    bool had_kernel = !event->attr.exclude_kernel;
    int fd = kernel_open_adapting(event_fds->kernel, &event->attr, place, leeway);
    plan->adapted = fd >= 0;
    if (had_kernel && event->attr.exclude_kernel) {
        event_fds->without_kernel_mode = true;
        bool has_modifiers = strpbrk(event->name, ":/");
        AUTO_FREE char *name = memory_format("%s%su", event->name, has_modifiers ? "" : ":");
        event_set_name(event, name);
    }
    return fd;
}

static bool connect_ring(struct event_fds *event_fds, struct event *event, const struct cpu_ring *ring,
                         struct error *err)
{
    struct event_fd *event_fd = vector_last(&event_fds->open);
    const struct choice *choice = event_fds->plans.items[event->index].choice;
    if (ioctl(event_fd->fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0 ||
        ioctl(event_fd->fd, PERF_EVENT_IOC_ID, &event_fd->id) != 0)
        return error_system(err, errno, "cannot connect %s to its ring", event->name);
    if (choice && choice->filter && ioctl(event_fd->fd, PERF_EVENT_IOC_SET_FILTER, choice->filter) != 0)
        return error_system(err, errno, "cannot filter %s by '%s'", event->name, choice->filter);
    events_add_id(&event_fds->events, event, event_fd->id);
    return true;
}

/* The lowest free descriptor is always the one given. */
static bool leaves_too_few(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd + SPARE_DESCRIPTORS >= limit.rlim_cur;
}

static bool has_gone_offline(const struct kernel *kernel, int cpu)
{
    int_vector online = {0};
    bool gone = kernel_online_cpus(kernel, &online, &(struct error){0}) && !int_vector_has(&online, cpu);
    vector_free(&online);
    return gone;
}

/* Opens the events [first, end) on each of the rings' CPUs. Sets *gone if the thread has exited. */
static bool open_events(struct event_fds *event_fds, size_t first, size_t end, const ring_vector *rings,
                        int tid, bool *gone, struct error *err)
{
    vector_each (ring, rings) {
        int leader_fd = -1;
        for (size_t index = first; index < end; index++) {
            struct event *event = event_fds->events.all.items[index];
            const struct event_fd_plan *plan = &event_fds->plans.items[index];
            const struct pmu *pmu = plan->choice ? plan->choice->pmu : NULL;
            if (event->leader == index)
                leader_fd = -1;
            if ((pmu && !int_vector_has(&pmu->cpus, ring->cpu)) || (event->leader != index && leader_fd < 0))
                continue;
            struct kernel_place place = {plan->cgroup >= 0 ? plan->cgroup : tid, ring->cpu, leader_fd,
                                         plan->cgroup >= 0};
            int fd = open_descriptor(event_fds, event, place);
            *gone = fd == -ESRCH;
            if (fd == -ENODEV && has_gone_offline(event_fds->kernel, ring->cpu))
                break;
            if (fd < 0)
                return *gone || explain_failure(event_fds, event, place, -fd, err);
            vector_push(&event_fds->open,
                        (struct event_fd){fd, (uint32_t)index, (uint32_t)(ring - rings->items)});
            if (leaves_too_few(fd))
                return explain_failure(event_fds, event, place, EMFILE, err);
            if (!connect_ring(event_fds, event, ring, err))
                return false;
            if (event->leader == index)
                leader_fd = fd;
        }
    }
    return true;
}

static bool open_sampling(struct event_fds *event_fds, const struct rings *rings, int tid, bool *gone,
                          struct error *err)
{
    size_t first_extra = event_fds_sideband_event(event_fds)->index - event_fds->extra_count;
    vector_push(&event_fds->sampled_tids, tid);
    bool fine = open_events(event_fds, 0, first_extra, &rings->samples, tid, gone, err);
    for (size_t i = 0; fine && !*gone && i < event_fds->extra_count; i++)
        fine = open_events(event_fds, first_extra + i, first_extra + i + 1, event_fds->extras[i].rings, tid,
                           gone, err);
    return fine;
}

bool event_fds_open(struct event_fds *event_fds, const struct rings *rings, int tid, bool sampled,
                    struct error *err)
{
    size_t sideband = event_fds_sideband_event(event_fds)->index;
    bool gone = false;
    /* Side-band comes last, so that a new thread whose FORK is seen has inherited everything. */
    return (!sampled || open_sampling(event_fds, rings, tid, &gone, err)) &&
           (gone || open_events(event_fds, sideband, sideband + 1, &rings->sideband, tid, &gone, err));
}

void event_fds_release(struct event_fds *event_fds)
{
    vector_each (event_fd, &event_fds->open)
        file_close(&event_fd->fd);
    vector_free(&event_fds->open);
}

void event_fds_close(struct event_fds *event_fds)
{
    event_fds_release(event_fds);
    vector_each (plan, &event_fds->plans)
        file_close(&plan->cgroup);
    vector_free(&event_fds->plans);
    vector_free(&event_fds->sampled_tids);
    events_free(&event_fds->events);
}

static void control_leaders(const struct event_fds *event_fds, bool sideband, unsigned long request)
{
    vector_each (event_fd, &event_fds->open)
        if (event_fds->events.all.items[event_fd->event]->leader == event_fd->event &&
            (event_fd->event == event_fds_sideband_event(event_fds)->index) == sideband)
            ioctl(event_fd->fd, request, 0);
}

void event_fds_start(const struct event_fds *event_fds)
{
    control_leaders(event_fds, false, PERF_EVENT_IOC_ENABLE);
}

void event_fds_stop(const struct event_fds *event_fds)
{
    control_leaders(event_fds, false, PERF_EVENT_IOC_DISABLE);
    control_leaders(event_fds, true, PERF_EVENT_IOC_DISABLE);
}

bool event_fds_have_ended(struct event_fds *event_fds)
{
    for (; event_fds->next_alive < event_fds->open.count; event_fds->next_alive++) {
        const struct event_fd *event_fd = &event_fds->open.items[event_fds->next_alive];
        struct pollfd state = {.fd = event_fd->fd};
        if (event_fd->event != event_fds_sideband_event(event_fds)->index &&
            !(poll(&state, 1, 0) > 0 && (state.revents & POLLHUP)))
            return false;
    }
    return true;
}

struct reading {
    uint64_t enabled, running, lost;
};

/* What the event was not asked for reads as 0. */
static struct reading read_event_fd(const struct event_fds *event_fds, const struct event_fd *event_fd)
{
    uint64_t format = event_fds->events.all.items[event_fd->event]->attr.read_format, values[5];
    struct reading reading = {0};
    if (event_fds->plans.items[event_fd->event].extra || (format & PERF_FORMAT_GROUP) ||
        !(format & (SAMPLING_READ_TIMES | ABI_FORMAT_LOST)))
        return reading;
    ssize_t size = read(event_fd->fd, values, sizeof values);
    struct cursor in = cursor_over(bytes_of(values, (size_t)MAX(size, 0)));
    cursor_u64(&in); /* the count */
    if (format & SAMPLING_READ_TIMES) {
        reading.enabled = cursor_u64(&in);
        reading.running = cursor_u64(&in);
    }
    cursor_u64(&in); /* the id */
    reading.lost = cursor_u64(&in);
    return reading;
}

uint64_t event_fds_lost_in_ring(const struct event_fds *event_fds, uint32_t ring)
{
    uint64_t lost = 0;
    vector_each (event_fd, &event_fds->open)
        if (event_fd->ring == ring && event_fd->event != event_fds_sideband_event(event_fds)->index)
            lost += read_event_fd(event_fds, event_fd).lost;
    return lost;
}

uint64_t event_fds_lost_sideband(const struct event_fds *event_fds, uint32_t ring)
{
    uint64_t lost = 0;
    vector_each (event_fd, &event_fds->open)
        if (event_fd->ring == ring && event_fd->event == event_fds_sideband_event(event_fds)->index)
            lost += read_event_fd(event_fds, event_fd).lost;
    return lost;
}

double event_fds_share_counted(const struct event_fds *event_fds, size_t cpu_count)
{
    if (!event_fds->target->whole_cpus && event_fds->target->cpus.count)
        return 1;
    double enabled = 0, running = 0;
    vector_each (event_fd, &event_fds->open) {
        if (!(event_fds->events.all.items[event_fd->event]->attr.read_format & SAMPLING_READ_TIMES))
            continue;
        struct reading reading = read_event_fd(event_fds, event_fd);
        enabled += (double)reading.enabled;
        running += (double)reading.running;
    }
    /* A thread's event is enabled on every CPU whenever the thread runs on any. */
    enabled /= event_fds->target->whole_cpus ? 1 : (double)cpu_count;
    return running < enabled ? running / enabled : 1;
}
