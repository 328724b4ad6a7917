#include "capture/off_cpu/wall.h"

#include "base/file.h"
#include "base/text.h"
#include "capture/clocks.h"
#include "capture/off_cpu/remote_stack.h"
#include "capture/off_cpu/wakers.h"
#include "capture/sideband/tracker.h"
#include "capture/target/procfs.h"
#include "unwind/wait_frame.h"

#include <inttypes.h>
#include <unistd.h>

/* The kernel gives the first pid namespace this inode. */
#define FIRST_PID_NAMESPACE 0xeffffffcU

#define TICK_PERIOD (4 * NS_PER_MS)
#define TICKS_IN_RING 16
#define TICK_STACK_COPY (32 * KIB)

#define SWITCH_RING (4 * MIB)
#define STACK_RING (32 * MIB)

/* Each of the two sets of rings takes no more than this share of what a user may lock. */
#define LOCKED_SHARE 8

/* Remote reads take at most a fifth of a CPU. An uneven interval keeps out of step with the program. */
#define REMOTE_STACK_BUDGET_NS 400000
#define LONGEST_BUSY_INTERVAL_MS 3
#define IDLE_INTERVAL_MS 10
#define BUSY_FOR_NS (100 * NS_PER_MS)

struct wall {
    struct producer producer;
    struct event switches, stacks; /* as the kernel has them; the file lists dummies in their place */
    ring_vector switch_rings, stack_rings;
    const struct event *wait_event;
    bool exact; /* there is a stack at each switch */
    struct wakers wakers;
    VECTOR(struct sample_identity) present; /* the threads that there were at the start */
    _Atomic uint64_t started_at;            /* after which the worker owns those */
    pthread_mutex_t lock;
    u64_vector toggles; /* under the lock: the times at which waits are to be muted, or no longer */

    /* The worker's. */
    struct waits waits;
    struct remote_stack remote_stack;
    bool reads_remotely; /* since there are no exact stacks, or they lack heap frames */
    uint64_t active_at, lost_switches;
    struct buffer scratch;
};

static bool plan_stacks(struct wall *wall, const struct capture *capture, struct error *err)
{
    struct sampling plain = {.call_graph = capture->sampling->call_graph, .clock = capture->sampling->clock};
    if (plain.call_graph.mode != CALL_GRAPH_UNWIND && plain.call_graph.mode != CALL_GRAPH_FRAME_POINTERS)
        plain.call_graph = (struct call_graph){sampling_best_call_graph()};
    struct choice choice = {
        .attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CONTEXT_SWITCHES, .sample_period = 1}};
    struct perf_event_attr *attr = &wall->stacks.attr;
    bool unwinds;
    if (!sampling_make_attr(&plain, &choice, attr, &unwinds, err))
        return false;
    attr->read_format = 0;
    attr->disabled = 1;
    AUTO_CLOSE int trial = capture->catalog->kernel->open_event(attr, (struct kernel_place){0, -1, -1});
    wall->exact = trial >= 0;
    wall->reads_remotely = !wall->exact;
    if (!wall->exact) {
        attr->config = PERF_COUNT_SW_CPU_CLOCK;
        attr->sample_period = wall->waits.tick_period = MAX(TICK_PERIOD, clocks_timer_resolution());
        attr->exclude_kernel = attr->exclude_callchain_kernel = attr->exclude_hv = 1;
    }
    return true;
}

/* The most for one ring. Root may ask for any size with -m. */
static size_t ring_allowance(const struct capture *capture)
{
    size_t cpus = capture->rings.online.count;
    if (geteuid() == 0)
        return capture->wanted_ring_size ? SIZE_MAX : rings_allowance(cpus);
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return rings_allowance(cpus);
    size_t for_each_cpu = (size_t)kernel_setting(capture->catalog->kernel, "perf_event_mlock_kb", 0) * KIB;
    return MIN(rings_allowance(cpus), (for_each_cpu + limit.rlim_cur / cpus) / LOCKED_SHARE);
}

static bool open_rings(struct wall *wall, ring_vector *set, size_t *size, struct error *err)
{
    for (size_t allowed = ring_allowance(wall->producer.capture); *size > allowed;)
        *size /= 2;
    return rings_open_set(&wall->producer.capture->rings, set, size, err);
}

static bool open_wakers(struct wall *wall, struct error *err)
{
    const struct capture *capture = wall->producer.capture;
    if (!wall->exact) {
        wall->producer.caveat =
            "waits have exact durations, but estimated stacks and no wakers; root gets those exactly";
        return true;
    }
    if (!wakers_open(&wall->wakers, capture->catalog, capture->sampling, &wall->switch_rings, err))
        return false;
    if (!wall->wakers.fds.count) {
        wall->producer.caveat =
            "waits will not name their wakers, since sched:sched_waking cannot be recorded";
        return true;
    }
    /* Tracepoints number threads as the first pid namespace does. Only sched_switch's samples have both. */
    struct stat status;
    wall->waits.renumbered = stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != FIRST_PID_NAMESPACE;
    if (wall->waits.renumbered) {
        wall->stacks.attr.type = PERF_TYPE_TRACEPOINT;
        wall->stacks.attr.config = (uint64_t)wall->wakers.switch_id;
        wall->stacks.attr.sample_type |= PERF_SAMPLE_RAW;
    }
    return true;
}

static bool wall_open(struct producer *producer, struct error *err)
{
    struct wall *wall = container_of(producer, struct wall, producer);
    struct capture *capture = producer->capture;
    wall->waits.longest = capture->sampling->longest_wait;
    wall->remote_stack.clock = capture->sampling->clock;

    struct perf_event_attr dummy = sampling_dummy_attr(capture->sampling), *attr = &wall->switches.attr;
    *attr = dummy;
    attr->read_format = 0;
    attr->context_switch = attr->task = attr->comm = attr->comm_exec = 1;
    dummy.read_format = PERF_FORMAT_ID;
    struct perf_event_attr waits = dummy;
    waits.sample_type |= WAIT_FIELDS;
    wall->wait_event =
        event_fds_add(&capture->event_fds, waits, synthetic_name(SYNTHETIC_WAIT),
                      (struct event_plan){&wall->switch_rings, attr, .cgroup = -1, .unwinds = true});
    attr = &wall->stacks.attr;
    event_fds_add(&capture->event_fds, dummy, "dummy:u",
                  (struct event_plan){&wall->stack_rings, attr, .cgroup = -1});

    size_t asked = capture->wanted_ring_size;
    size_t switch_size = MAX(SWITCH_RING, asked / 8), stack_size = asked ? asked : STACK_RING;
    if (!plan_stacks(wall, capture, err) || !open_rings(wall, &wall->switch_rings, &switch_size, err) ||
        !open_rings(wall, &wall->stack_rings, &stack_size, err))
        return false;
    if (!wall->exact && event_copies_stacks(attr))
        attr->sample_stack_user = (uint32_t)MIN(stack_size / TICKS_IN_RING, TICK_STACK_COPY);
    sampling_fit_stack_copy(attr, stack_size);
    attr->sample_stack_user = (uint32_t)MIN(attr->sample_stack_user, stack_size / 4);
    vector_each (owner, &wall->stack_rings)
        owner->backlog.only_event = &wall->stacks;
    return open_wakers(wall, err);
}

static void wall_close(struct producer *producer)
{
    struct wall *wall = container_of(producer, struct wall, producer);
    rings_close_set(&wall->switch_rings);
    rings_close_set(&wall->stack_rings);
    wakers_close(&wall->wakers);
    vector_free(&wall->present);
    vector_free(&wall->toggles);
    waits_free(&wall->waits);
    vector_free(&wall->remote_stack.extra.frames);
    buffer_free(&wall->scratch);
    free(wall);
}

static void list_present(struct wall *wall, const struct capture *capture)
{
    const struct target *target = capture->target;
    AUTO_VECTOR int_vector pids = {0};
    vector_each (pid, &capture->pids)
        vector_push(&pids, *pid);
    if (target->command_pid)
        procfs_add_descendants(&pids);
    vector_each (pid, &pids) {
        AUTO_VECTOR int_vector tids = {0};
        procfs_threads(*pid, &tids);
        /* A thread that we list but do not follow would seem blocked for ever. */
        bool follows_all = !target->no_inherit && (target->command_pid || target_has_process(target, *pid));
        vector_each (tid, &tids)
            if (follows_all || int_vector_has(&capture->event_fds.sampled_tids, *tid))
                vector_push(&wall->present, (struct sample_identity){*pid, *tid});
    }
}

static void wall_start(struct producer *producer)
{
    struct wall *wall = container_of(producer, struct wall, producer);
    const struct capture *capture = producer->capture;
    uint64_t now = capture_now(capture);
    wakers_start(&wall->wakers);
    /* Recording whole CPUs must not read the memory of every program on the machine. */
    if (!capture->event_fds.starts_on_exec && !capture->target->whole_cpus)
        list_present(wall, capture);
    wall->started_at = now;
}

static void wall_mute(struct producer *producer, bool muted)
{
    struct wall *wall = container_of(producer, struct wall, producer);
    WITH_LOCK(&wall->lock);
    bool will_be_muted = wall->waits.is_muted != wall->toggles.count % 2;
    if (muted != will_be_muted)
        vector_push(&wall->toggles, capture_now(producer->capture));
}

static void take_toggles(struct wall *wall, uint64_t now)
{
    WITH_LOCK(&wall->lock);
    size_t due = 0;
    for (; due < wall->toggles.count && wall->toggles.items[due] <= now; due++)
        waits_mute(&wall->waits, wall->toggles.items[due], !wall->waits.is_muted);
    vector_drop_front(&wall->toggles, due);
}

static struct callchain *make_callchain(struct wall *wall, const struct stack *stack)
{
    if (!stack->count)
        return NULL;
    const struct stack_frame *entry = wait_entry_frame(stack), *caller = wait_caller_frame(stack);
    uint64_t ip = entry ? entry->address : 0;
    wall->scratch.size = 0;
    stack_encode(stack, WAITS_CALLCHAIN_ROOM, &wall->scratch);
    return callchain_new(buffer_bytes(&wall->scratch), ip,
                         caller ? caller->address - (caller->kind == ADDRESS_USER_RETURN) : ip);
}

static struct task_event event_at(enum task_event_kind kind, const struct sample_identity *identity)
{
    return (struct task_event){identity->time, kind, identity->pid, identity->tid, identity->cpu};
}

static void take_stack_record(struct wall *wall, const struct record *record, struct worker *worker)
{
    struct sample sample;
    if (record->type == PERF_RECORD_LOST && !wall->exact &&
        sample_decode_trailer(&wall->stacks.attr, record, &sample.identity) && sample.identity.tid > 0) {
        struct task_event lost = event_at(TASK_TICK, &sample.identity);
        lost.lost_ticks = sideband_lost_count(record);
        waits_add(&wall->waits, lost);
    }
    if (record->type != PERF_RECORD_SAMPLE || !sample_decode(&wall->stacks.attr, record, &sample) ||
        sample.identity.tid <= 0)
        return;
    struct task_event event = event_at(wall->exact ? TASK_STACK : TASK_TICK, &sample.identity);
    locator_choose(&worker->locator, event.pid, event.tid, event.time);
    stack_build(&worker->stack, &worker->locator, &wall->stacks, &sample, worker->pipeline->arch);
    event.chain = make_callchain(wall, &worker->stack);
    event.is_partial = worker->stack.lacks_heap_frames;
    wall->reads_remotely |= event.is_partial;
    if (wall->waits.renumbered)
        event.traced_tid = (int32_t)tracepoint_field_number(wall->wakers.leaving_tid, sample.raw);
    waits_add(&wall->waits, event);
}

static void take_switch_record(struct wall *wall, const struct record *record, struct worker *worker)
{
    struct sample_identity identity;
    if (record->type == PERF_RECORD_LOST)
        wall->lost_switches += sideband_lost_count(record);
    if (record->type == PERF_RECORD_SAMPLE) {
        wakers_take_sample(&wall->wakers, record, &worker->locator, &wall->waits);
        return;
    }
    if (!sample_decode_trailer(&wall->switches.attr, record, &identity))
        return;
    /* A thread that is not followed has a FORK too, but no other record. */
    bool is_fork = record->type == PERF_RECORD_FORK && !wall->producer.capture->target->no_inherit;
    struct task_event event = event_at(TASK_BIRTH, &identity);
    struct sideband_task task;
    if (record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE) {
        event.kind = record->misc & PERF_RECORD_MISC_SWITCH_OUT ? TASK_SWITCH_OUT : TASK_SWITCH_IN;
        event.preempted = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    } else if (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC)) {
        event.is_exec = true;
    } else if ((is_fork || record->type == PERF_RECORD_EXIT) && sideband_decode_task(record, &task)) {
        event.kind = is_fork ? TASK_BIRTH : TASK_EXIT;
        event.pid = task.pid;
        event.tid = task.tid;
    } else {
        return;
    }
    if (event.tid > 0)
        waits_add(&wall->waits, event);
}

static bool read_rings(struct wall *wall, ring_vector *set, struct worker *worker, struct error *err)
{
    vector_each (owner, set) {
        if (backlog_begin(owner) && !tracker_catch_up(wall->producer.capture->tracker, worker, err))
            return false;
        for (struct bytes rest; (rest = backlog_take(owner)).size;) {
            for (struct record record; record_take(&rest, &record);)
                (set == &wall->stack_rings ? take_stack_record : take_switch_record)(wall, &record, worker);
        }
        locator_forget_tasks(&worker->locator);
    }
    return true;
}

/* A thread that was blocked at the start makes no switch to say so, so then even no stack is news. */
static void read_remote_stack(struct wall *wall, int32_t pid, int32_t tid, struct worker *worker,
                              bool at_start)
{
    struct remote_stack *remote = &wall->remote_stack;
    enum remote_stack_result result = remote_stack_read(remote, pid, tid, &worker->locator, &worker->stack);
    if (result == REMOTE_STACK_FORBIDDEN)
        warnings_add(worker->pipeline->model->warnings,
                     "some waits have no stack: reading a blocked thread takes "
                     "the right to trace it (see kernel.yama.ptrace_scope)");
    enum task_event_kind kind = result == REMOTE_STACK_AWAKE ? TASK_AWAKE : TASK_REMOTE_STACK;
    if (result != REMOTE_STACK_GONE && (at_start || worker->stack.count))
        waits_add(&wall->waits,
                  (struct task_event){remote->ended, kind, pid, tid, -1, make_callchain(wall, &worker->stack),
                                      .began = remote->began});
}

static bool wall_drain(struct producer *producer, struct worker *worker, bool last, struct error *err)
{
    struct wall *wall = container_of(producer, struct wall, producer);
    struct waits *waits = &wall->waits;
    if (!wall->started_at)
        return true;
    if (!waits->since) {
        waits->since = wall->started_at;
        waits->id = wall->wait_event->ids.items[0];
        vector_each (thread, &wall->present)
            read_remote_stack(wall, thread->pid, thread->tid, worker, true);
    }
    /* Each of a thread's records is in its ring before the next is made, so none before this is to come. */
    uint64_t now = capture_now(producer->capture), stopped_at = producer->capture->stopped_at;
    if (!read_rings(wall, &wall->switch_rings, worker, err) ||
        !read_rings(wall, &wall->stack_rings, worker, err))
        return false;
    wakers_name_outsiders(&wall->wakers, waits, now);
    now = stopped_at ? MIN(now, stopped_at) : now;
    take_toggles(wall, now);
    waits_advance(waits, now);
    if (last)
        waits_finish(waits, now);
    uint64_t began = thread_now();
    for (int32_t pid, tid;
         !last && thread_now() - began < REMOTE_STACK_BUDGET_NS && waits_next_unread(waits, &pid, &tid);) {
        read_remote_stack(wall, pid, tid, worker, false);
        wall->active_at = began;
    }
    if (last && wall->lost_switches)
        warnings_add(worker->pipeline->model->warnings,
                     "%" PRIu64 " context switches and wake-ups were lost, so some waits are missing or too "
                     "long; try a larger -m",
                     wall->lost_switches);
    locator_forget_tasks(&worker->locator);
    return capture_deliver(producer->capture, worker, &waits->samples, "the waits", err);
}

static int wall_timeout(struct producer *producer, int longest)
{
    const struct wall *wall = container_of(producer, struct wall, producer);
    uint64_t now = thread_now();
    if (!wall->waits.since || (wall->reads_remotely && now - wall->active_at < BUSY_FOR_NS))
        return MIN(longest, 1 + (int)((hash_u64(now) >> 32) % LONGEST_BUSY_INTERVAL_MS));
    return wall->reads_remotely ? MIN(longest, IDLE_INTERVAL_MS) : longest;
}

static void wall_reopen(struct producer *producer, int cpu)
{
    struct wall *wall = container_of(producer, struct wall, producer);
    const struct capture *capture = producer->capture;
    struct error err;
    vector_each (ring, &wall->switch_rings)
        if (ring->cpu == cpu && !wakers_reopen(&wall->wakers, capture->catalog->kernel, ring, &err))
            warnings_add(capture->model->warnings, "%s", err.message);
    if (wall->started_at)
        wakers_start(&wall->wakers);
}

struct producer *wall_new(void)
{
    struct wall *wall = memory_new(struct wall);
    wall->producer = (struct producer){wall_open,
                                       wall_close,
                                       wall_start,
                                       .mute = wall_mute,
                                       .drain = wall_drain,
                                       .timeout = wall_timeout,
                                       .reopen = wall_reopen};
    return &wall->producer;
}
