/* Choosing the events and rings for wall time. wall_drain.c reads them. */
#include "capture/off_cpu/wall.h"

#include "base/file.h"
#include "capture/procfs.h"

#include "lib/trace/ticks.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

/* The kernel gives the first pid namespace this inode. */
#define FIRST_PID_NAMESPACE 0xeffffffcU

#define TICK_PERIOD (4 * NS_PER_MS)
#define TICKS_IN_RING 16
#define TICK_STACK_COPY (32 * KIB)

#define SWITCH_RING (4 * MIB)
#define STACK_RING (32 * MIB)
#define SMALLEST_RING (16 * KIB)

/* Our rings take no more than this share of the machine's memory, or of what a user may lock. */
#define MEMORY_SHARE 64
#define LOCKED_SHARE 4

static bool may_open(const struct kernel *kernel, struct perf_event_attr attr)
{
    attr.disabled = 1;
    AUTO_CLOSE int fd = kernel->open_event(&attr, (struct kernel_place){0, -1, -1, false});
    return fd >= 0;
}

/*
 * Tracepoints know threads by the first pid namespace's numbers, and only sched_switch's samples have both.
 */
static void plan_renumbering(struct wall *wall)
{
    struct stat status;
    wall->waits.renumbered = stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != FIRST_PID_NAMESPACE;
    if (!wall->waits.renumbered)
        return;
    struct perf_event_attr *stacks = &wall->extras[WALL_STACKS].opened;
    stacks->type = PERF_TYPE_TRACEPOINT;
    stacks->config = (uint64_t)wall->wakers.switch_id;
    stacks->sample_type |= PERF_SAMPLE_RAW;
}

static bool plan_stacks(struct wall *wall, const struct sampling *sampling, const struct kernel *kernel,
                        struct error *err)
{
    struct sampling plain = {.call_graph = sampling->call_graph, .clock = sampling->clock};
    if (plain.call_graph.mode != CALL_GRAPH_UNWIND && plain.call_graph.mode != CALL_GRAPH_FRAME_POINTERS)
        plain.call_graph = (struct call_graph){sampling_best_call_graph()};
    struct choice choice = {
        .attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CONTEXT_SWITCHES, .sample_period = 1}};
    struct perf_event_attr *attr = &wall->extras[WALL_STACKS].opened;
    bool unwinds;
    if (!sampling_make_attr(&plain, &choice, attr, &unwinds, err))
        return false;
    attr->read_format = 0;
    wall->exact = may_open(kernel, *attr);
    if (!wall->exact) {
        attr->config = PERF_COUNT_SW_CPU_CLOCK;
        attr->sample_period = wall->waits.tick_period = TICK_PERIOD;
        attr->exclude_kernel = attr->exclude_callchain_kernel = attr->exclude_hv = 1;
    }
    return true;
}

bool wall_plan(struct wall *wall, struct event_fds *event_fds, const struct sampling *sampling,
               struct catalog *catalog, struct error *err)
{
    if (!sampling->longest_wait)
        return true;
    struct perf_event_attr dummy = sampling_dummy_attr(sampling), switches = dummy, waits;
    dummy.read_format = PERF_FORMAT_ID;
    waits = dummy;
    waits.sample_type |= WAIT_FIELDS;
    switches.read_format = 0;
    switches.context_switch = switches.task = switches.comm = switches.comm_exec = 1;
    *wall = (struct wall){event_fds,
                          {{switches, waits, synthetic_name(SYNTHETIC_WAIT), &wall->rings[WALL_SWITCHES]},
                           {.listed = dummy, "dummy:u", &wall->rings[WALL_STACKS]}},
                          .waits.longest = sampling->longest_wait,
                          .remote_stack = memory_new(struct remote_stack)};
    wall->remote_stack->clock = sampling->clock;
    if (!plan_stacks(wall, sampling, event_fds->kernel, err))
        return false;
    wall->names_wakers = wall->exact && wakers_plan(&wall->wakers, catalog, sampling);
    if (wall->names_wakers)
        plan_renumbering(wall);
    event_fds->extras = wall->extras;
    event_fds->extra_count = countof(wall->extras);
    return true;
}

/* For each of our two rings on one CPU. */
static size_t ring_allowance(const struct kernel *kernel, size_t cpus)
{
    size_t allowed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize() / MEMORY_SHARE / cpus;
    struct rlimit limit;
    if (geteuid() == 0 || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return allowed;
    size_t lockable = (size_t)kernel_setting(kernel, "perf_event_mlock_kb", 0) * KIB + limit.rlim_cur / cpus;
    return MIN(allowed, lockable / LOCKED_SHARE / WALL_EVENTS);
}

static bool open_set(struct wall *wall, size_t which, const struct rings_request *request, size_t *size,
                     struct error *err)
{
    size_t allowed = ring_allowance(request->kernel, request->all_cpus->count);
    while (*size > MAX(allowed, SMALLEST_RING) && !(request->size && geteuid() == 0))
        *size /= 2;
    for (; !rings_open_set(&wall->rings[which], request, *size, err); *size /= 2) {
        rings_close_set(&wall->rings[which]);
        if ((err->code != EPERM && err->code != ENOMEM) || *size <= SMALLEST_RING)
            return false;
    }
    return true;
}

bool wall_open_rings(struct wall *wall, const struct rings_request *request, struct error *err)
{
    size_t switches = MAX(SWITCH_RING, request->size / 8),
           stacks = MAX(request->size ? request->size : STACK_RING, SMALLEST_RING);
    if (!wall->event_fds)
        return true;
    if (!open_set(wall, WALL_SWITCHES, request, &switches, err) ||
        !open_set(wall, WALL_STACKS, request, &stacks, err))
        return false;
    struct perf_event_attr *attr = &wall->extras[WALL_STACKS].opened;
    if (!wall->exact && event_copies_stacks(attr))
        attr->sample_stack_user = (uint32_t)MIN(stacks / TICKS_IN_RING, TICK_STACK_COPY);
    sampling_fit_stack_copy(attr, stacks);
    attr->sample_stack_user = (uint32_t)MIN(attr->sample_stack_user, stacks / 4);
    wall->stack_event.attr = *attr;
    return wakers_open(&wall->wakers, request->kernel, &wall->rings[WALL_SWITCHES], err);
}

void wall_close(struct wall *wall)
{
    for (size_t i = 0; i < WALL_EVENTS; i++)
        rings_close_set(&wall->rings[i]);
    waits_free(&wall->waits);
    vector_free(&wall->present);
    free(wall->remote_stack);
    wakers_close(&wall->wakers);
    buffer_free(&wall->scratch);
}

/* A thread that we list but do not follow would seem blocked for ever. */
static bool is_followed(const struct event_fds *event_fds, int pid, int tid)
{
    const struct target *target = event_fds->target;
    if (target->no_inherit)
        return int_vector_has(&event_fds->sampled_tids, tid);
    bool named_whole = false;
    vector_each (named, &target->pids)
        named_whole |= *named == pid || procfs_process_of(*named) == pid;
    return named_whole || target->command_pid || int_vector_has(&event_fds->sampled_tids, tid);
}

static void list_present(struct wall *wall, const struct tracker *tracker)
{
    const struct target *target = wall->event_fds->target;
    int_vector pids = {0}, tids = {0};
    vector_each (pid, &tracker->roots)
        vector_push(&pids, *pid);
    if (target->command_pid)
        procfs_add_descendants(&pids);
    vector_each (pid, &pids) {
        tids.count = 0;
        procfs_threads(*pid, &tids);
        vector_each (tid, &tids) {
            if (is_followed(wall->event_fds, *pid, *tid)) {
                vector_push(&wall->present, *pid);
                vector_push(&wall->present, *tid);
            }
        }
    }
    vector_free(&pids);
    vector_free(&tids);
}

void wall_start(struct wall *wall, const struct tracker *tracker, bool by_exec)
{
    if (!wall->event_fds)
        return;
    uint64_t now = ticks_of_kernel_clock(wall->remote_stack->clock);
    wakers_start(&wall->wakers);
    /* Recording whole CPUs must not read the memory of every program on the machine. */
    if (!by_exec && !wall->event_fds->target->whole_cpus)
        list_present(wall, tracker);
    wall->started_at = now;
}

void wall_stop(struct wall *wall)
{
    if (wall->event_fds)
        wall->stopped_at = ticks_of_kernel_clock(wall->remote_stack->clock);
}
