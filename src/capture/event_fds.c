#include "capture/event_fds.h"

#include "base/file.h"
#include "capture/hotplug.h"
#include "catalog/choice_filter.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* For the output, and for the binaries that are opened as they are mapped. */
#define SPARE_DESCRIPTORS 8

/* The kernel counts its ids up from 1, and never gets here. */
#define FIRST_RESERVED_ID (UINT64_C(1) << 62)

struct event *event_fds_add(struct event_fds *event_fds, struct perf_event_attr attr, const char *name,
                            struct event_plan plan)
{
    attr.inherit = target_inherits(event_fds->target);
    struct event *event = events_add(&event_fds->events, &attr);
    event_set_name(event, name);
    vector_push(&event_fds->plans, plan);
    return event;
}

static bool plan_choice(struct event_fds *event_fds, const selection *chosen, size_t index, struct error *err)
{
    const struct choice *choice = &chosen->items[index];
    const struct sampling *sampling = event_fds->rings->sampling;
    struct event_plan plan = {&event_fds->rings->samples, .choice = choice, .cgroup = -1};
    struct perf_event_attr attr;
    if (!sampling_make_attr(sampling, choice, &attr, &plan.unwinds, err))
        return false;
    /* Members follow their leader. If it reads them, they only count. */
    attr.disabled = choice->leader == index;
    attr.enable_on_exec = attr.disabled && event_fds->starts_on_exec;
    attr.write_backward = sampling->overwrite;
    if (!attr.disabled && chosen->items[choice->leader].reads_group) {
        attr.freq = 0;
        attr.sample_period = 0;
    }
    if (choice->cgroup && (plan.cgroup = target_open_cgroup(choice->cgroup, err)) < 0)
        return false;
    event_fds_add(event_fds, attr, choice->name, plan)->leader = (uint32_t)choice->leader;
    return true;
}

bool event_fds_plan(struct event_fds *event_fds, const selection *chosen, struct error *err)
{
    for (size_t i = 0; i < chosen->count; i++)
        if (!plan_choice(event_fds, chosen, i, err))
            return false;
    const struct sampling *sampling = event_fds->rings->sampling;
    if (!sampling->switch_events)
        return true;
    struct perf_event_attr attr = sampling_dummy_attr(sampling);
    attr.context_switch = attr.disabled = 1;
    attr.enable_on_exec = event_fds->starts_on_exec;
    attr.write_backward = sampling->overwrite;
    const char *cgroup = chosen->items[0].cgroup;
    event_fds_add(event_fds, attr, "dummy:u",
                  (struct event_plan){&event_fds->rings->samples,
                                      .cgroup = cgroup ? target_open_cgroup(cgroup, err) : -1});
    return true;
}

void event_fds_plan_sideband(struct event_fds *event_fds)
{
    struct perf_event_attr attr = sampling_dummy_attr(event_fds->rings->sampling);
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.ksymbol = 1;
    abi_set_flag(&attr, ABI_FLAG_BUILD_ID, true);
    attr.mmap_data = event_fds->rings->sampling->data_addresses;
    attr.sample_type |= PERF_SAMPLE_RAW;
    struct event_plan plan = {&event_fds->rings->sideband, .cgroup = -1};
    /* A thread that is not sampled can still map code for one that is. */
    event_fds_add(event_fds, attr, "dummy:u", plan)->attr.inherit = !event_fds->target->whole_cpus;
}

static bool explain_refusal(const struct event_fds *event_fds, struct kernel_place place, struct error *err)
{
    struct right needed = event_fds->rings->needed;
    if (event_fds->target->whole_cpus || rights_are_lacking(event_fds->kernel, needed.paranoia))
        return rights_explain_refusal(event_fds->kernel, needed, err);
    if (place.pid != event_fds->target->command_pid)
        return target_explain_foreign_thread(place.pid, err);
    return rights_explain_refusal(event_fds->kernel, (struct right){"this event needs", PARANOIA_KERNEL},
                                  err);
}

static bool explain_cause(const struct event_fds *event_fds, const struct event *event,
                          struct kernel_place place, int code, struct error *err)
{
    const struct perf_event_attr *attr = &event->attr;
    bool unsupported = code == ENOENT || code == ENODEV || code == EOPNOTSUPP || code == ENXIO;
    if (code == EACCES || code == EPERM)
        return explain_refusal(event_fds, place, err);
    if (code == EMFILE || code == ENFILE)
        return rings_explain_exhaustion(err);
    if (code != ENOENT && (unsupported || code == EINVAL) && (attr->sample_type & PERF_SAMPLE_BRANCH_STACK))
        return error_set(err,
                         "it has no branch record on this machine, which -b, -j and --call-graph lbr need");
    if (unsupported) {
        (void)error_set(err, "this machine cannot sample it%s", attr->precise_ip ? " precisely" : "");
        if (attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT)
            return error_hint(err, "see `ringside list`");
        return error_hint(
            err,
            "a virtual machine often has no hardware counters; see `ringside list`, or use -e cpu-clock");
    }
    if (code == EINVAL && (attr->sample_type & PERF_SAMPLE_READ) && attr->inherit)
        return error_set(err, "before Linux 6.12, :S needs --no-inherit or -a");
    if (code == EINVAL && (attr->read_format & SAMPLING_READ_TIMES) && attr->use_clockid &&
        attr->clockid != CLOCK_MONOTONIC && attr->clockid != CLOCK_MONOTONIC_RAW)
        return error_set(err, "hardware events can be timed only by -k monotonic or -k raw");
    if (code == ENOSPC && attr->type == PERF_TYPE_BREAKPOINT)
        return error_set(err, "the CPU's breakpoint registers are all in use");
    if (code == EOVERFLOW)
        return error_set(err, "the stack depth is above kernel.perf_event_max_stack");
    return error_system(err, code, "the kernel refused it");
}

static bool explain_failure(const struct event_fds *event_fds, const struct event *event,
                            struct kernel_place place, int code, struct error *err)
{
    explain_cause(event_fds, event, place, code, err);
    return event_fds->plans.items[event->index].choice ? error_prefix(err, "cannot record %s", event->name)
                                                       : error_prefix(err, "cannot record");
}

static int open_descriptor(struct event_fds *event_fds, struct event *event, struct kernel_place place)
{
    struct event_plan *plan = &event_fds->plans.items[event->index];
    if (plan->stand_in) {
        struct perf_event_attr attr = *plan->stand_in;
        attr.inherit = event->attr.inherit;
        attr.disabled = 1;
        attr.enable_on_exec = event_fds->starts_on_exec;
        return kernel_open_adapting(event_fds->kernel, &attr, place, (struct kernel_leeway){0});
    }
    const struct choice *choice = plan->choice;
    bool is_on_its_pmu = choice && choice_has_cpu(choice, place.cpu);
    if (choice && !is_on_its_pmu && choice_lost_its_pmu(choice, &event->attr))
        return -ENOENT;
    if (plan->adapted)
        return event_fds->kernel->open_event(&event->attr, place);
    struct kernel_leeway leeway = {.kernel_mode = choice && !choice->chose_modes &&
                                                  event->attr.type != PERF_TYPE_TRACEPOINT,
                                   .precision = choice && choice->most_precise,
                                   .other_pmu = choice && !choice->in_group,
                                   .extended_type = is_on_its_pmu};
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

/* The event's attr must have been adapted. The descriptor starts disabled, and stays so at an exec. */
static int open_with_copy_size(const struct event_fds *event_fds, const struct event *event,
                               struct kernel_place place, uint32_t size)
{
    struct perf_event_attr attr = event->attr;
    attr.sample_stack_user = size;
    attr.enable_on_exec = 0;
    return event_fds->kernel->open_event(&attr, place);
}

static bool connect_ring(struct event_fds *event_fds, struct event_fd *event_fd, struct error *err)
{
    struct event *event = event_fd->event;
    const struct choice *choice = event_fds->plans.items[event->index].choice;
    int fd = event_fd->fd;
    if (ioctl(fd, PERF_EVENT_IOC_ID, &event_fd->kernel_id) != 0)
        return error_system(err, errno, "cannot identify %s", event->name);
    if (event_fd->id) {
        id_aliases_add(&event_fd->ring->aliases, (struct id_alias){event_fd->kernel_id, event_fd->id,
                                                                   event_fd->counted_before, &event->attr});
    } else {
        event_fd->id = event_fd->kernel_id;
        events_add_id(&event_fds->events, event, event_fd->id);
    }
    if (!event_fd_is_idle(event_fd) && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, event_fd->ring->fd) != 0)
        return error_system(err, errno, "cannot connect %s to its ring", event->name);
    return !choice || choice_apply_filter(choice, fd, err);
}

/* The lowest free descriptor is always the one given. */
static bool leaves_too_few(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd + SPARE_DESCRIPTORS >= limit.rlim_cur;
}

static const struct pmu *pmu_of(const struct event_plan *plan)
{
    return plan->choice ? plan->choice->pmu : NULL;
}

/* sysfs does not say which kind of core an offline CPU is. */
static bool may_count_on(const struct event_plan *plan, const struct cpu_ring *ring)
{
    const struct pmu *pmu = pmu_of(plan);
    return !pmu || int_vector_has(&pmu->cpus, ring->cpu) || (pmu->core && ring->is_spare);
}

static struct kernel_place place_of(const struct event_plan *plan, int tid, int cpu, int leader_fd)
{
    bool has_cgroup = plan->cgroup >= 0;
    return (struct kernel_place){has_cgroup ? plan->cgroup : tid, cpu, leader_fd, has_cgroup};
}

/* Gives the events [first, end) their ids on a whole CPU that is offline, for event_fds_reopen(). */
static void reserve(struct event_fds *event_fds, size_t first, size_t end, struct cpu_ring *ring)
{
    ring->ladder = (struct copy_ladder){0};
    for (size_t index = first; index < end; index++) {
        struct event *event = event_fds->events.all.items[index];
        if (!may_count_on(&event_fds->plans.items[event->leader], ring) ||
            !may_count_on(&event_fds->plans.items[index], ring))
            continue;
        uint64_t id = FIRST_RESERVED_ID + event_fds->open.count;
        vector_push(&event_fds->open, (struct event_fd){-1, event, ring, id});
        events_add_id(&event_fds->events, event, id);
    }
}

/* Follows the descriptor for the usual size. If one cannot be had, the ring keeps to that size. */
static bool open_other_sizes(struct event_fds *event_fds, struct event *event, struct cpu_ring *ring,
                             struct kernel_place place, struct error *err)
{
    for (unsigned rung = 0; rung < ring->ladder.count; rung++) {
        if (rung == ring->ladder.usual)
            continue;
        uint32_t size = ring->ladder.sizes[rung];
        int fd = open_with_copy_size(event_fds, event, place, size);
        if (fd == -ESRCH)
            break;
        if (fd < 0) {
            ring->ladder = (struct copy_ladder){0};
            break;
        }
        vector_push(&event_fds->open, (struct event_fd){fd, event, ring, .copy_size = size});
        if (!connect_ring(event_fds, vector_last(&event_fds->open), err))
            return false;
    }
    return true;
}

/* Opens the events [first, end) on one ring's CPU. Sets *gone if the thread has exited. */
static bool open_on_cpu(struct event_fds *event_fds, size_t first, size_t end, struct cpu_ring *ring, int tid,
                        bool *gone, struct error *err)
{
    if (tid == -1 && ring->is_spare) {
        reserve(event_fds, first, end, ring);
        return true;
    }
    int leader_fd = -1;
    for (size_t index = first; index < end; index++) {
        struct event *event = event_fds->events.all.items[index];
        const struct event_plan *plan = &event_fds->plans.items[index];
        bool leads = event->leader == index;
        if (leads)
            leader_fd = -1;
        if (!may_count_on(plan, ring) || (!leads && leader_fd < 0))
            continue;
        struct kernel_place place = place_of(plan, tid, ring->cpu, leader_fd);
        int fd = open_descriptor(event_fds, event, place);
        *gone = fd == -ESRCH;
        if (*gone)
            break;
        if (fd == -ENODEV && tid == -1 && hotplug_is_offline(event_fds->kernel, ring->cpu)) {
            reserve(event_fds, index, end, ring);
            break;
        }
        /* A task's event can wait for an offline CPU, unless the PMU does not know that one yet. */
        if (fd < 0 && ring->is_spare)
            continue;
        if (fd < 0)
            return explain_failure(event_fds, event, place, -fd, err);
        uint32_t copy_size = plan->choice ? ring->copy_size : 0;
        vector_push(&event_fds->open, (struct event_fd){fd, event, ring, .copy_size = copy_size});
        if (leaves_too_few(fd))
            return explain_failure(event_fds, event, place, EMFILE, err);
        if (!connect_ring(event_fds, vector_last(&event_fds->open), err))
            return false;
        if (copy_size && !open_other_sizes(event_fds, event, ring, place, err))
            return false;
        if (leads)
            leader_fd = fd;
    }
    return true;
}

/* Side-band comes last, so that a new thread whose FORK is seen has inherited everything. */
bool event_fds_open(struct event_fds *event_fds, int tid, bool sampled, struct error *err)
{
    const struct event_plan *plans = event_fds->plans.items;
    size_t count = event_fds->plans.count;
    event_fds->thread_count++;
    if (sampled)
        vector_push(&event_fds->sampled_tids, tid);
    bool gone = false;
    for (size_t first = sampled ? 0 : count - 1, end = first; first < count; first = end) {
        while (end < count && plans[end].rings == plans[first].rings)
            end++;
        vector_each (ring, plans[first].rings)
            if (!gone && !open_on_cpu(event_fds, first, end, ring, tid, &gone, err))
                return false;
    }
    return true;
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

static bool is_unpaused_leader(const struct event_fds *event_fds, const struct event_fd *event_fd)
{
    const struct event *event = event_fd->event;
    return event->leader == event->index && !event_fds->plans.items[event->index].is_paused &&
           !event_fd_is_idle(event_fd);
}

static void control_leaders(const struct event_fds *event_fds, bool sideband, unsigned request)
{
    vector_each (event_fd, &event_fds->open)
        if (is_unpaused_leader(event_fds, event_fd) &&
            (event_fd->event == event_fds_sideband_event(event_fds)) == sideband)
            ioctl(event_fd->fd, request, 0);
}

void event_fds_start(struct event_fds *event_fds)
{
    WITH_LOCK(&event_fds->lock);
    control_leaders(event_fds, false, PERF_EVENT_IOC_ENABLE);
}

void event_fds_stop(struct event_fds *event_fds)
{
    WITH_LOCK(&event_fds->lock);
    event_fds->has_stopped = true;
    control_leaders(event_fds, false, PERF_EVENT_IOC_DISABLE);
    control_leaders(event_fds, true, PERF_EVENT_IOC_DISABLE);
}

void event_fds_pause(struct event_fds *event_fds, const struct event *event, bool paused)
{
    WITH_LOCK(&event_fds->lock);
    event_fds->plans.items[event->leader].is_paused = paused;
    vector_each (event_fd, &event_fds->open)
        if (event_fd->event->index == event->leader && !event_fd_is_idle(event_fd))
            ioctl(event_fd->fd, paused ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE, 0);
}

void event_fds_signal(struct event_fds *event_fds, const struct event *event, const struct cpu_ring *ring,
                      int tid, int signal)
{
    WITH_LOCK(&event_fds->lock);
    vector_each (open, &event_fds->open) {
        if (open->event != event || open->ring != ring)
            continue;
        if (tid && fcntl(open->fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) == 0 &&
            fcntl(open->fd, F_SETSIG, signal) == 0)
            fcntl(open->fd, F_SETFL, O_ASYNC);
        else
            fcntl(open->fd, F_SETFL, 0);
    }
}

bool event_fds_have_ended(struct event_fds *event_fds)
{
    WITH_LOCK(&event_fds->lock);
    for (; event_fds->next_alive < event_fds->open.count; event_fds->next_alive++) {
        const struct event_fd *event_fd = &event_fds->open.items[event_fds->next_alive];
        struct pollfd state = {.fd = event_fd->fd};
        if (event_fd->event == event_fds_sideband_event(event_fds) || event_fd_is_idle(event_fd))
            continue;
        if (poll(&state, 1, 0) <= 0 || !(state.revents & POLLHUP))
            return false;
    }
    return true;
}

struct read_format {
    uint64_t count, enabled, running, lost;
};

/* What the event was not asked for reads as 0. */
static struct read_format read_event_fd(const struct event_fd *event_fd)
{
    uint64_t format = event_fd->event->attr.read_format, values[5];
    struct read_format result = {0};
    if ((format & PERF_FORMAT_GROUP) || !(format & (SAMPLING_READ_TIMES | ABI_FORMAT_LOST)))
        return result;
    ssize_t size = read(event_fd->fd, values, sizeof values);
    struct cursor in = cursor_over(bytes_of(values, (size_t)MAX(size, 0)));
    result.count = cursor_u64(&in);
    if (format & SAMPLING_READ_TIMES) {
        result.enabled = cursor_u64(&in);
        result.running = cursor_u64(&in);
    }
    cursor_u64(&in); /* the id */
    result.lost = cursor_u64(&in);
    return result;
}

uint64_t event_fds_lost(struct event_fds *event_fds, const struct cpu_ring *ring)
{
    WITH_LOCK(&event_fds->lock);
    uint64_t lost = 0;
    vector_each (event_fd, &event_fds->open)
        if (event_fd->ring == ring)
            lost += event_fd->lost_before + read_event_fd(event_fd).lost;
    return lost;
}

/* What a sample would read for it now. */
static uint64_t read_count(const struct event_fd *event_fd)
{
    uint64_t values[2 * KIB]; /* the kernel allows no larger group */
    ssize_t size = read(event_fd->fd, values, sizeof values);
    struct sample sample = {.counters = bytes_of(values, (size_t)MAX(size, 0))};
    struct sample_counter counter;
    for (size_t i = 0; sample_counter(&event_fd->event->attr, &sample, i, &counter); i++)
        if (counter.id == event_fd->kernel_id)
            return counter.value;
    return 0;
}

static void retire(struct event_fd *event_fd)
{
    event_fd->lost_before += read_event_fd(event_fd).lost;
    event_fd->counted_before += read_count(event_fd);
    file_close(&event_fd->fd);
}

/* The kernel moves the events of a PMU outside the cores to another CPU. */
static bool leaves_with(const struct event_fds *event_fds, const struct event_fd *event_fd, int cpu)
{
    const struct pmu *pmu = pmu_of(&event_fds->plans.items[event_fd->event->leader]);
    return event_fd->ring->cpu == cpu && (!pmu || pmu->core);
}

static bool reopen(struct event_fds *event_fds, struct event_fd *event_fd, int leader_fd, struct error *err)
{
    struct event *event = event_fd->event;
    struct event_plan *plan = &event_fds->plans.items[event->index];
    struct kernel_place place = place_of(plan, -1, event_fd->ring->cpu, leader_fd);
    plan->adapted = true; /* the workers are reading the attr */
    int fd = event_fd->copy_size ? open_with_copy_size(event_fds, event, place, event_fd->copy_size)
                                 : open_descriptor(event_fds, event, place);
    if (fd == -ENOENT && pmu_of(plan))
        return true; /* it is another kind of core */
    if (fd < 0)
        return explain_failure(event_fds, event, place, -fd, err);
    event_fd->fd = fd;
    return connect_ring(event_fds, event_fd, err);
}

bool event_fds_reopen(struct event_fds *event_fds, int cpu, bool starts, struct error *err)
{
    WITH_LOCK(&event_fds->lock);
    vector_each (event_fd, &event_fds->open)
        if (leaves_with(event_fds, event_fd, cpu))
            retire(event_fd);
    int leader_fd = -1;
    vector_each (event_fd, &event_fds->open) {
        bool leads = event_fd->event->leader == event_fd->event->index;
        if (!leaves_with(event_fds, event_fd, cpu) || (!leads && leader_fd < 0))
            continue;
        if (!reopen(event_fds, event_fd, leads ? -1 : leader_fd, err))
            return hotplug_is_offline(event_fds->kernel, cpu);
        if (leads)
            leader_fd = event_fd->fd;
    }
    vector_each (event_fd, &event_fds->open)
        if (starts && event_fd->ring->cpu == cpu && is_unpaused_leader(event_fds, event_fd))
            ioctl(event_fd->fd, PERF_EVENT_IOC_ENABLE, 0);
    return true;
}

bool event_fds_cover(const struct event_fds *event_fds, int cpu)
{
    vector_each (event_fd, &event_fds->open)
        if (event_fd->ring->cpu == cpu && event_fd->fd >= 0 &&
            event_fds->plans.items[event_fd->event->index].choice)
            return true;
    return false;
}

double event_fds_read_totals(struct event_fds *event_fds)
{
    const struct target *target = event_fds->target;
    double enabled = 0, running = 0;
    vector_each (event_fd, &event_fds->open) {
        if (!(event_fd->event->attr.read_format & SAMPLING_READ_TIMES))
            continue;
        struct read_format totals = read_event_fd(event_fd);
        enabled += (double)totals.enabled;
        running += (double)totals.running;
        /* A CPU's event runs on while the CPU is idle and counts nothing, so its time would mean little. */
        if (!target->whole_cpus) {
            event_fd->event->count += totals.count;
            event_fd->event->time_running += totals.running;
        }
    }
    if (!target->whole_cpus && target->cpus.count)
        return 1;
    /* A thread's event is enabled on every CPU whenever the thread runs on any. */
    enabled /= target->whole_cpus ? 1 : (double)event_fds->rings->samples.count;
    return running < enabled ? running / enabled : 1;
}
