#include "capture/counters.h"

#include "base/file.h"
#include "base/text.h"
#include "capture/target/procfs.h"
#include "catalog/choice_filter.h"
#include "event/event.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct opening {
    struct counters *counters;
    const struct counters_request *request;
    bool without_kernel_mode;
    int_vector arrived; /* if not empty, the only CPUs to open. Their kind of core may be unknown. */
};

/*
 * The PMU's own name for the event, or NULL. A core's events are matched only by name, since several of its
 * names can share one code and differ in scale.
 */
static char *find_alias(const struct choice *choice, const struct pmu *pmu)
{
    if (choice->alias)
        return memory_string(choice->alias);
    return pmu->core ? NULL : pmu_find_event(pmu, &choice->attr);
}

/* sysfs says what one of "power/energy-pkg/" is worth. */
static void find_unit(struct counter *counter, const struct catalog *catalog)
{
    if (event_is_clock(&counter->attr)) {
        counter->scale = 1 / (double)NS_PER_MS;
        counter->unit = memory_string("msec");
        return;
    }
    vector_each (pmu, &catalog->pmus) {
        AUTO_FREE char *event = pmu->type == counter->attr.type ? find_alias(counter->choice, pmu) : NULL;
        if (!event)
            continue;
        AUTO_FREE char *scale = file_read_line(AT_FDCWD, "%s/events/%s.scale", pmu->path, event);
        if (!scale || !text_to_double(scale, &counter->scale))
            counter->scale = 1;
        counter->unit = file_read_line(AT_FDCWD, "%s/events/%s.unit", pmu->path, event);
        return;
    }
}

/* Such as a memory controller's. It counts for the whole machine, through a CPU of its own choosing. */
static bool is_outside_cores(const struct choice *choice)
{
    return choice->pmu && !choice->pmu->core;
}

static void add_counter(struct counters *counters, const struct counters_request *request,
                        const struct choice *choice)
{
    struct counter counter = {choice, memory_string(choice->name), choice->attr, .scale = 1};
    struct perf_event_attr *attr = &counter.attr;
    attr->size = sizeof *attr;
    attr->sample_period = attr->freq = 0;
    attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    bool inherits = request->by_thread ? !request->target->no_inherit : target_inherits(request->target);
    attr->inherit = inherits && !is_outside_cores(choice);
    counter.by_thread = request->by_thread;
    counter.is_pinned_to_cpus = !request->target->whole_cpus && request->target->cpus.count;
    find_unit(&counter, request->catalog);
    if (!counter.unit)
        counter.unit = memory_string("");
    vector_push(&counters->all, counter);
}

static bool find_places(struct opening *opening, struct error *err)
{
    const struct target *target = opening->request->target;
    AUTO_VECTOR int_vector online = {0}, processes = {0};
    if (!target_processes(target, &processes, err) ||
        !target_check_cpus(target, opening->request->catalog->kernel, "count on", &online, err))
        return false;
    int_vector *cpus = &opening->counters->cpus, *tids = &opening->counters->tids;
    if (opening->request->by_thread && target->whole_cpus) {
        vector_push(cpus, -1);
        procfs_processes(&processes);
        vector_each (pid, &processes)
            procfs_threads(*pid, tids);
        return true;
    }
    vector_each (cpu, target->cpus.count ? &target->cpus : &online)
        if (target->whole_cpus || target->cpus.count)
            vector_push(cpus, *cpu);
    if (!cpus->count)
        vector_push(cpus, -1);
    if (target->whole_cpus || target->command_pid)
        vector_push(tids, target->whole_cpus ? -1 : target->command_pid);
    vector_each (pid, &processes)
        if (target_has_process(target, *pid))
            procfs_threads(*pid, tids);
    vector_each (tid, &target->tids)
        if (!int_vector_has(tids, *tid))
            vector_push(tids, *tid);
    return true;
}

static bool explain_failure(const struct opening *opening, const struct counter *counter,
                            struct kernel_place place, int code, struct error *err)
{
    const struct counters_request *request = opening->request;
    const struct kernel *kernel = request->catalog->kernel;
    struct right needed = rights_needed(request->target, request->chosen, true);
    if (code == EMFILE || code == ENFILE) {
        (void)error_set(err, "out of file descriptors; each event takes one for each thread or CPU");
        (void)error_hint(err, "raise `ulimit -n`, or count fewer events");
    } else if (code != EACCES && code != EPERM) {
        (void)error_system(err, code, "the kernel refused it");
    } else if (place.pid == -1 || place.cgroup || rights_are_lacking(kernel, needed.paranoia)) {
        rights_explain_refusal(kernel, needed, err);
    } else if (place.pid == request->target->command_pid) {
        rights_explain_refusal(kernel, (struct right){"this event needs", PARANOIA_KERNEL}, err);
    } else {
        target_explain_foreign_thread(place.pid, err);
    }
    return error_prefix(err, "cannot count %s", counter->name);
}

static bool means_unsupported(int code)
{
    return code == ENOENT || code == ENODEV || code == ENXIO || code == EOPNOTSUPP || code == EINVAL;
}

/* The first of a group that opens leads it. */
static bool open_descriptor(struct opening *opening, struct counter *counter, struct kernel_place *place,
                            struct error *err)
{
    struct perf_event_attr *attr = &counter->attr;
    bool leads = place->group_fd < 0, had_kernel = !attr->exclude_kernel;
    attr->disabled = leads;
    attr->enable_on_exec = leads && opening->request->on_exec && place->pid != -1;
    struct kernel_leeway leeway = {.kernel_mode = !counter->choice->chose_modes,
                                   .extended_type = choice_has_cpu(counter->choice, place->cpu)};
    int fd = kernel_open_adapting(opening->request->catalog->kernel, attr, *place, leeway);
    opening->without_kernel_mode |= had_kernel && attr->exclude_kernel;
    if (fd < 0) {
        counter->is_refused |= means_unsupported(-fd);
        return fd == -ESRCH || means_unsupported(-fd) || explain_failure(opening, counter, *place, -fd, err);
    }
    vector_push(&counter->descriptors, (struct counter_descriptor){fd, place->cpu, place->pid, leads});
    if (leads)
        place->group_fd = fd;
    return choice_apply_filter(counter->choice, fd, err);
}

static bool open_group_at(struct opening *opening, size_t leader, struct kernel_place place,
                          struct error *err)
{
    vector_each (counter, &opening->counters->all) {
        const struct pmu *pmu = counter->choice->pmu;
        bool counts_here = !pmu || place.cpu < 0 || int_vector_has(&pmu->cpus, place.cpu) ||
                           (opening->arrived.count && !choice_lost_its_pmu(counter->choice, &counter->attr));
        if (counter->choice->leader == leader && counts_here &&
            !open_descriptor(opening, counter, &place, err))
            return false;
    }
    return true;
}

/* Given neither a CPU nor an extended type, the kernel would count a task on one kind of core only. */
static bool spread_if_needed(struct opening *opening, size_t leader)
{
    const struct counters *counters = opening->counters;
    const struct pmu *pmu = opening->request->chosen->items[leader].pmu;
    bool has_extended_type = false;
    vector_each (counter, &counters->all)
        has_extended_type |= counter->choice->leader == leader && abi_has_extended_type(&counter->attr);
    if (!has_extended_type || !pmu || counters->cpus.items[0] >= 0 ||
        catalog_takes_extended_type(opening->request->catalog, pmu))
        return false;
    vector_each (counter, &counters->all)
        counter->is_spread_over_cpus |= counter->choice->leader == leader;
    return true;
}

/* A child that exits adds no time enabled to the events of CPUs that it was not on, so a dummy keeps that. */
static bool open_timekeepers(struct opening *opening, struct counter *counter, struct error *err)
{
    struct perf_event_attr dummy = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof dummy,
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .read_format = counter->attr.read_format,
                                    .disabled = 1,
                                    .inherit = counter->attr.inherit,
                                    .exclude_kernel = 1,
                                    .enable_on_exec = opening->request->on_exec};
    vector_each (tid, &opening->counters->tids) {
        struct kernel_place place = {*tid, -1, -1};
        int fd = opening->request->catalog->kernel->open_event(&dummy, place);
        if (fd >= 0)
            vector_push(&counter->descriptors, (struct counter_descriptor){fd, -1, *tid, true});
        else if (fd != -ESRCH)
            return explain_failure(opening, counter, place, -fd, err);
    }
    return true;
}

static bool open_group(struct opening *opening, size_t leader, struct error *err)
{
    const struct choice *choice = &opening->request->chosen->items[leader];
    AUTO_CLOSE int cgroup = choice->cgroup ? target_open_cgroup(choice->cgroup, err) : -1;
    if (choice->cgroup && cgroup < 0)
        return false;
    bool is_outside = is_outside_cores(choice);
    if (is_outside && opening->request->by_thread)
        return error_set(err, "cannot count %s for each thread: it counts for the whole machine",
                         choice->name);
    const int_vector everyone = {&cgroup, 1};
    bool has_own_cpus =
        is_outside ? !opening->request->target->cpus.count : spread_if_needed(opening, leader);
    const int_vector *cpus = opening->arrived.count ? &opening->arrived : &opening->counters->cpus;
    vector_each (tid, is_outside || cgroup >= 0 ? &everyone : &opening->counters->tids)
        vector_each (cpu, has_own_cpus ? &choice->pmu->cpus : cpus)
            if (!open_group_at(opening, leader, (struct kernel_place){*tid, *cpu, -1, cgroup >= 0}, err))
                return false;
    return true;
}

static void mark_user_only(struct counter *counter)
{
    if (counter->choice->chose_modes || (!counter->attr.exclude_kernel && counter_is_supported(counter)))
        return;
    bool has_modifiers = !counter->choice->tracepoint && strpbrk(counter->name, ":/");
    char *name = memory_format("%s%su", counter->name, has_modifiers ? "" : ":");
    free(counter->name);
    counter->name = name;
}

static bool is_part_of(const struct counter *part, const struct counter *sum)
{
    return part->choice->sum && part->choice->sum == sum->choice->sum && part->scale == sum->scale &&
           text_equal(part->unit, sum->unit) && counter_is_supported(part) == counter_is_supported(sum);
}

/* One counter takes the descriptors of the same event on other PMUs, and so reads as their sum. */
static void merge_sums(struct counters *counters)
{
    for (size_t first = 0; first < counters->all.count; first++) {
        struct counter *sum = &counters->all.items[first];
        for (size_t i = counters->all.count - 1; sum->choice->sum && i > first; i--) {
            struct counter *part = &counters->all.items[i];
            if (!is_part_of(part, sum))
                continue;
            vector_each (descriptor, &part->descriptors)
                vector_push(&sum->descriptors, *descriptor);
            vector_free(&part->descriptors);
            free(part->name);
            free(part->unit);
            vector_remove(&counters->all, i);
        }
    }
}

bool counters_open(struct counters *counters, const struct counters_request *request, struct error *err)
{
    *counters = (struct counters){.on_exec = request->on_exec};
    struct opening opening = {counters, request};
    vector_each (choice, request->chosen)
        add_counter(counters, request, choice);
    bool fine = find_places(&opening, err);
    for (size_t i = 0; fine && i < counters->all.count; i++)
        if (request->chosen->items[i].leader == i)
            fine = open_group(&opening, i, err);
    vector_each (counter, &counters->all)
        if (fine && counter->is_spread_over_cpus && counter->descriptors.count)
            fine = open_timekeepers(&opening, counter, err);
    vector_each (counter, &counters->all)
        if (opening.without_kernel_mode)
            mark_user_only(counter);
    merge_sums(counters);
    return fine;
}

/* The kernel moves the events of a PMU outside the cores to another CPU, so those go on as they are. */
bool counters_reopen(struct counters *counters, const struct counters_request *request, int cpu,
                     struct error *err)
{
    if (!int_vector_has(&counters->cpus, cpu)) {
        if (request->target->cpus.count)
            return true;
        int_vector_add_sorted(&counters->cpus, cpu);
    }
    vector_each (counter, &counters->all) {
        vector_each (descriptor, &counter->descriptors) {
            if (descriptor->cpu == cpu && !is_outside_cores(counter->choice)) {
                ioctl(descriptor->fd, PERF_EVENT_IOC_DISABLE, 0);
                descriptor->leads = false;
            }
        }
    }
    struct opening opening = {counters, request, .arrived = {&cpu, 1}};
    for (size_t i = 0; i < request->chosen->count; i++) {
        const struct choice *choice = &request->chosen->items[i];
        if (choice->leader == i && !is_outside_cores(choice) && !open_group(&opening, i, err))
            return false;
    }
    return true;
}

void counters_close(struct counters *counters)
{
    vector_each (counter, &counters->all) {
        vector_each (descriptor, &counter->descriptors)
            close(descriptor->fd);
        vector_free(&counter->descriptors);
        free(counter->name);
        free(counter->unit);
    }
    vector_free(&counters->all);
    vector_free(&counters->cpus);
    vector_free(&counters->tids);
    if (counters->watcher.ring.control) {
        ring_unmap(&counters->watcher.ring);
        close(counters->watcher.fd);
    }
    *counters = (struct counters){0};
}

/* An event hangs up once every task that inherited it has gone. Only one with a ring can be polled. */
void counters_watch_descendants(struct counters *counters, const struct kernel *kernel, int pid)
{
    struct perf_event_attr dummy = {PERF_TYPE_SOFTWARE, sizeof dummy, PERF_COUNT_SW_DUMMY,
                                    .disabled = 1,      .inherit = 1, .exclude_kernel = 1};
    struct cpu_ring watcher = {
        .fd = kernel->open_event(&dummy, (struct kernel_place){pid, sched_getcpu(), -1})};
    if (watcher.fd >= 0 && ring_map(&watcher.ring, watcher.fd, (size_t)getpagesize()))
        counters->watcher = watcher;
    else
        file_close(&watcher.fd);
}

bool counters_have_descendants(const struct counters *counters)
{
    return counters->watcher.ring.control && poll(&(struct pollfd){counters->watcher.fd}, 1, 0) == 0;
}

void counters_start(const struct counters *counters)
{
    vector_each (counter, &counters->all)
        vector_each (descriptor, &counter->descriptors)
            if (descriptor->leads && !counter->is_paused && !(counters->on_exec && descriptor->tid != -1))
                ioctl(descriptor->fd, PERF_EVENT_IOC_ENABLE, 0);
}

static void enable_group(struct counters *counters, size_t leader, bool enabled)
{
    vector_each (counter, &counters->all) {
        if (counter->choice->leader != leader)
            continue;
        counter->is_paused = !enabled;
        vector_each (descriptor, &counter->descriptors)
            if (descriptor->leads)
                ioctl(descriptor->fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    }
}

bool counters_enable(struct counters *counters, const char *name, bool enabled)
{
    bool found = false;
    vector_each (counter, &counters->all) {
        if (name && !text_equal(name, counter->name) && !text_equal(name, counter->choice->name))
            continue;
        found = true;
        if (counter->is_paused == enabled)
            enable_group(counters, counter->choice->leader, enabled);
    }
    return found;
}

void counters_stop(const struct counters *counters)
{
    vector_each (counter, &counters->all)
        vector_each (descriptor, &counter->descriptors)
            ioctl(descriptor->fd, PERF_EVENT_IOC_DISABLE, 0);
}

static double scaled_up(struct count count)
{
    return count.running ? count.value * MAX((double)count.enabled / (double)count.running, 1) : 0;
}

static bool is_of(const struct counter *counter, const struct counter_descriptor *descriptor, int member)
{
    return member < 0 || member == (counter->by_thread ? descriptor->tid : descriptor->cpu);
}

struct count counter_read(struct counter *counter, int member)
{
    struct count sum = {0};
    vector_each (descriptor, &counter->descriptors) {
        uint64_t now[countof(descriptor->last)], *last = descriptor->last;
        /* A pinned event that lost its place reads as empty. */
        if (!is_of(counter, descriptor, member) || read(descriptor->fd, now, sizeof now) != sizeof now)
            continue;
        struct count part = {(double)(now[0] - last[0]) * counter->scale, now[1] - last[1], now[2] - last[2]};
        memcpy(last, now, sizeof now);
        if (counter->is_pinned_to_cpus)
            part.enabled = part.running;
        if (counter->is_spread_over_cpus && descriptor->cpu < 0)
            part = (struct count){.enabled = part.enabled};
        else if (counter->is_spread_over_cpus)
            part.enabled = 0;
        sum.value += counter->is_spread_over_cpus ? part.value : scaled_up(part);
        sum.enabled += part.enabled;
        sum.running += part.running;
    }
    if (counter->is_spread_over_cpus)
        sum.value = scaled_up(sum);
    return sum;
}

bool counter_is_on(const struct counter *counter, int member)
{
    bool is_on = !counter->descriptors.count;
    vector_each (descriptor, &counter->descriptors)
        is_on |= is_of(counter, descriptor, member);
    return is_on;
}
