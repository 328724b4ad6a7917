#include "capture/probes.h"

#include "base/file.h"
#include "capture/pacer.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* For the output, and for the binaries that are opened as they are mapped. */
#define SPARE_DESCRIPTORS 8

static void add_event(struct probes *probes, struct perf_event_attr attr, const char *name,
                      struct probe_plan plan)
{
    attr.inherit = !probes->target->whole_cpus && !probes->target->no_inherit;
    event_set_name(events_add(&probes->events, &attr), name);
    vector_push(&probes->plans, plan);
}

static bool plan_choice(struct probes *probes, const selection *chosen, size_t index,
                        const struct sampling *sampling, bool start_on_exec, struct error *err)
{
    const struct choice *choice = &chosen->items[index];
    struct probe_plan plan = {.choice = choice, .cgroup = -1, .by_bursts = sampling->burst_share};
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
    add_event(probes, attr, choice->name, plan);
    probes->events.all.items[index]->leader = (uint32_t)choice->leader;
    return true;
}

static void plan_extra(struct probes *probes, struct probe_extra *extra, bool start_on_exec)
{
    extra->index = (uint32_t)probes->events.all.count;
    add_event(probes, extra->listed, extra->name,
              (struct probe_plan){.cgroup = -1, .extra = extra, .unwinds = event_has_stacks(&extra->listed)});
    extra->opened.inherit = probes->events.all.items[extra->index]->attr.inherit;
    extra->opened.disabled = 1;
    extra->opened.enable_on_exec = start_on_exec;
}

bool probes_plan(struct probes *probes, const selection *chosen, const struct sampling *sampling,
                 bool start_on_exec, struct error *err)
{
    for (size_t i = 0; i < chosen->count; i++)
        if (!plan_choice(probes, chosen, i, sampling, start_on_exec, err))
            return false;

    struct perf_event_attr attr = sampling_dummy_attr(sampling);
    if (sampling->switch_events) {
        struct perf_event_attr switches = attr;
        switches.context_switch = switches.disabled = 1;
        switches.enable_on_exec = start_on_exec;
        const char *cgroup = chosen->items[0].cgroup;
        add_event(probes, switches, "dummy:u",
                  (struct probe_plan){.cgroup = cgroup ? target_open_cgroup(cgroup, err) : -1});
    }
    vector_each (event, &probes->events.all)
        (*event)->attr.write_backward = sampling->overwrite;
    for (size_t i = 0; i < probes->extra_count; i++)
        plan_extra(probes, &probes->extras[i], start_on_exec);
    attr.mmap = attr.mmap2 = attr.build_id = attr.comm = attr.comm_exec = attr.task = attr.ksymbol = 1;
    attr.mmap_data = sampling->data_addresses;
    attr.sample_type |= PERF_SAMPLE_RAW;
    add_event(probes, attr, "dummy:u", (struct probe_plan){.cgroup = -1});
    /* A thread that is not sampled can still map code for one that is. */
    (*vector_last(&probes->events.all))->attr.inherit = !probes->target->whole_cpus;
    return true;
}

static bool explain_refusal(const struct probes *probes, const struct event *event, struct kernel_place place,
                            struct error *err)
{
    if (probes->target->whole_cpus)
        return rings_explain_refusal(probes->kernel, "whole CPUs and cgroups need", 0, err);
    if (event->attr.type == PERF_TYPE_TRACEPOINT)
        return rings_explain_refusal(probes->kernel, "tracepoints need", -1, err);
    if (!event->attr.exclude_kernel && probes->plans.items[event->index].choice->chose_modes)
        return rings_explain_refusal(probes->kernel, "samples in the kernel need", 1, err);
    if (place.pid == probes->target->command_pid)
        return rings_explain_refusal(probes->kernel, "this event needs", 1, err);
    (void)error_set(err, "thread %d belongs to another user, or may not be traced", place.pid);
    err->code = EACCES;
    return false;
}

static bool explain_failure(const struct probes *probes, const struct event *event, struct kernel_place place,
                            int code, struct error *err)
{
    const struct perf_event_attr *attr = &event->attr;
    bool unsupported = code == ENOENT || code == ENODEV || code == EOPNOTSUPP || code == ENXIO;
    if (code == EACCES || code == EPERM) {
        explain_refusal(probes, event, place, err);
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
    return probes->plans.items[event->index].choice ? error_prefix(err, "cannot record %s", event->name)
                                                    : error_prefix(err, "cannot record");
}

static int open_descriptor(struct probes *probes, struct event *event, struct kernel_place place)
{
    struct probe_plan *plan = &probes->plans.items[event->index];
    if (plan->by_bursts) {
        struct perf_event_attr clock = pacer_clock_attr(event->attr);
        return kernel_open_adapting(probes->kernel, &clock, place, (struct kernel_leeway){0});
    }
    if (plan->extra)
        return probes->kernel->open_event(&plan->extra->opened, place);
    if (plan->adapted)
        return probes->kernel->open_event(&event->attr, place);
    const struct choice *choice = plan->choice;
    struct kernel_leeway leeway = {.kernel_mode = choice && !choice->chose_modes &&
                                                  event->attr.type != PERF_TYPE_TRACEPOINT,
                                   .precision = choice && choice->most_precise};
    bool had_kernel = !event->attr.exclude_kernel;
    int fd = kernel_open_adapting(probes->kernel, &event->attr, place, leeway);
    plan->adapted = fd >= 0;
    if (had_kernel && event->attr.exclude_kernel) {
        probes->without_kernel_mode = true;
        bool has_modifiers = strpbrk(event->name, ":/");
        AUTO_FREE char *name = memory_format("%s%su", event->name, has_modifiers ? "" : ":");
        event_set_name(event, name);
    }
    return fd;
}

static bool connect_ring(struct probes *probes, struct event *event, const struct cpu_ring *ring,
                         struct error *err)
{
    struct probe *probe = vector_last(&probes->open);
    const struct choice *choice = probes->plans.items[event->index].choice;
    if (ioctl(probe->fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0 ||
        ioctl(probe->fd, PERF_EVENT_IOC_ID, &probe->id) != 0)
        return error_system(err, errno, "cannot connect %s to its ring", event->name);
    if (choice && choice->filter && ioctl(probe->fd, PERF_EVENT_IOC_SET_FILTER, choice->filter) != 0)
        return error_system(err, errno, "cannot filter %s by '%s'", event->name, choice->filter);
    events_add_id(&probes->events, event, probe->id);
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
static bool open_events(struct probes *probes, size_t first, size_t end, const ring_vector *rings, int tid,
                        bool *gone, struct error *err)
{
    vector_each (ring, rings) {
        int leader_fd = -1;
        for (size_t index = first; index < end; index++) {
            struct event *event = probes->events.all.items[index];
            const struct probe_plan *plan = &probes->plans.items[index];
            const struct pmu *pmu = plan->choice ? plan->choice->pmu : NULL;
            if (event->leader == index)
                leader_fd = -1;
            if ((pmu && !int_vector_has(&pmu->cpus, ring->cpu)) || (event->leader != index && leader_fd < 0))
                continue;
            struct kernel_place place = {plan->cgroup >= 0 ? plan->cgroup : tid, ring->cpu, leader_fd,
                                         plan->cgroup >= 0};
            int fd = open_descriptor(probes, event, place);
            *gone = fd == -ESRCH;
            if (fd == -ENODEV && has_gone_offline(probes->kernel, ring->cpu))
                break;
            if (fd < 0)
                return *gone || explain_failure(probes, event, place, -fd, err);
            vector_push(&probes->open, (struct probe){fd, (uint32_t)index, (uint32_t)(ring - rings->items)});
            if (leaves_too_few(fd))
                return explain_failure(probes, event, place, EMFILE, err);
            if (!connect_ring(probes, event, ring, err))
                return false;
            if (event->leader == index)
                leader_fd = fd;
        }
    }
    return true;
}

static bool open_sampling(struct probes *probes, const struct rings *rings, int tid, bool *gone,
                          struct error *err)
{
    size_t first_extra = probes_sideband_event(probes)->index - probes->extra_count;
    vector_push(&probes->sampled_tids, tid);
    bool fine = open_events(probes, 0, first_extra, &rings->samples, tid, gone, err);
    for (size_t i = 0; fine && !*gone && i < probes->extra_count; i++)
        fine = open_events(probes, first_extra + i, first_extra + i + 1, probes->extras[i].rings, tid, gone,
                           err);
    return fine;
}

bool probes_open(struct probes *probes, const struct rings *rings, int tid, bool sampled, struct error *err)
{
    size_t sideband = probes_sideband_event(probes)->index;
    bool gone = false;
    /* Side-band comes last, so that a new thread whose FORK is seen has inherited everything. */
    return (!sampled || open_sampling(probes, rings, tid, &gone, err)) &&
           (gone || open_events(probes, sideband, sideband + 1, &rings->sideband, tid, &gone, err));
}

void probes_release(struct probes *probes)
{
    vector_each (probe, &probes->open)
        file_close(&probe->fd);
    vector_free(&probes->open);
}

void probes_close(struct probes *probes)
{
    probes_release(probes);
    vector_each (plan, &probes->plans)
        file_close(&plan->cgroup);
    vector_free(&probes->plans);
    vector_free(&probes->sampled_tids);
    events_free(&probes->events);
}

static void control_leaders(const struct probes *probes, bool sideband, unsigned long request)
{
    vector_each (probe, &probes->open)
        if (probes->events.all.items[probe->event]->leader == probe->event &&
            (probe->event == probes_sideband_event(probes)->index) == sideband)
            ioctl(probe->fd, request, 0);
}

void probes_start(const struct probes *probes)
{
    control_leaders(probes, false, PERF_EVENT_IOC_ENABLE);
}

void probes_stop(const struct probes *probes)
{
    control_leaders(probes, false, PERF_EVENT_IOC_DISABLE);
    control_leaders(probes, true, PERF_EVENT_IOC_DISABLE);
}

bool probes_have_ended(struct probes *probes)
{
    for (; probes->next_alive < probes->open.count; probes->next_alive++) {
        const struct probe *probe = &probes->open.items[probes->next_alive];
        struct pollfd state = {.fd = probe->fd};
        if (probe->event != probes_sideband_event(probes)->index &&
            !(poll(&state, 1, 0) > 0 && (state.revents & POLLHUP)))
            return false;
    }
    return true;
}

struct reading {
    uint64_t enabled, running, lost;
};

/* What the event was not asked for reads as 0. */
static struct reading read_probe(const struct probes *probes, const struct probe *probe)
{
    uint64_t format = probes->events.all.items[probe->event]->attr.read_format, values[5];
    struct reading reading = {0};
    if (probes->plans.items[probe->event].extra || (format & PERF_FORMAT_GROUP) ||
        !(format & (SAMPLING_READ_TIMES | ABI_FORMAT_LOST)))
        return reading;
    ssize_t size = read(probe->fd, values, sizeof values);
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

uint64_t probes_lost_in_ring(const struct probes *probes, uint32_t ring)
{
    uint64_t lost = 0;
    vector_each (probe, &probes->open)
        if (probe->ring == ring && probe->event != probes_sideband_event(probes)->index)
            lost += read_probe(probes, probe).lost;
    return lost;
}

uint64_t probes_lost_sideband(const struct probes *probes, uint32_t ring)
{
    uint64_t lost = 0;
    vector_each (probe, &probes->open)
        if (probe->ring == ring && probe->event == probes_sideband_event(probes)->index)
            lost += read_probe(probes, probe).lost;
    return lost;
}

double probes_share_counted(const struct probes *probes, size_t cpu_count)
{
    if (!probes->target->whole_cpus && probes->target->cpus.count)
        return 1;
    double enabled = 0, running = 0;
    vector_each (probe, &probes->open) {
        if (!(probes->events.all.items[probe->event]->attr.read_format & SAMPLING_READ_TIMES))
            continue;
        struct reading reading = read_probe(probes, probe);
        enabled += (double)reading.enabled;
        running += (double)reading.running;
    }
    /* A thread's event is enabled on every CPU whenever the thread runs on any. */
    enabled /= probes->target->whole_cpus ? 1 : (double)cpu_count;
    return running < enabled ? running / enabled : 1;
}
