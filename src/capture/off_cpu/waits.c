#include "capture/off_cpu/waits.h"

#define FLUSH_INTERVAL NS_PER_SECOND

/* Waits are alike if their durations have the same logarithm, from 1 µs to half a second and more. */
#define CLASSES 20
#define FARTHEST_CLASS 3
#define EASILY_MISSED_NS (4 * NS_PER_MS)

struct callchain {
    size_t references, size;
    uint64_t ip, blocked_ip, words[];
};

/*
 * The latest stack that was seen in each class of wait. A remote read is as likely to fall in one wait of a
 * class as in another, so lending these to the waits that had none is fair.
 */
struct latest_stacks {
    struct callchain *by_class[CLASSES];
};

enum phase {
    PHASE_UNKNOWN, /* nothing has been seen of it */
    PHASE_AWAKE,   /* running or preempted since the start: its first switch will tell which */
    PHASE_RUNNING,
    PHASE_WAITING,
};

struct thread {
    int32_t pid, tid, traced_tid, cpu;
    enum phase phase;
    uint64_t since, left_at; /* it is accounted for up to `since`, which is later if its wait has been cut */
    uint64_t exited_at, woken_at;
    int64_t unseen; /* its time on a CPU, less what its ticks stand for */
    bool is_unread, has_partial_chain;

    enum wait_state state;
    enum wait_origin origin;
    struct waker waker;
    struct callchain *chain;   /* of the wait, or of the one that is about to begin */
    struct callchain *running; /* where it was last seen at work */
    struct latest_stacks latest;
};

struct callchain *callchain_new(struct bytes words, uint64_t ip, uint64_t blocked_ip)
{
    size_t size = words.size - sizeof(uint64_t);
    struct callchain *chain = memory_allocate(sizeof *chain + size);
    *chain = (struct callchain){1, size, ip, blocked_ip};
    memcpy(chain->words, words.data + sizeof(uint64_t), size);
    return chain;
}

static void set_chain(struct callchain **place, struct callchain *chain)
{
    struct callchain *old = *place;
    *place = chain;
    if (chain)
        chain->references++;
    if (old && !--old->references)
        free(old);
}

static void forget_latest(struct latest_stacks *latest)
{
    for (size_t i = 0; i < CLASSES; i++)
        set_chain(&latest->by_class[i], NULL);
}

static int class_of(uint64_t duration)
{
    return MIN(63 - __builtin_clzll(duration >> 10 | 1), CLASSES - 1);
}

/* Takes the nearest class that has one, and of two the shorter. */
static struct callchain *find_similar(const struct latest_stacks *latest, int class)
{
    for (int distance = 0; latest && distance <= FARTHEST_CLASS; distance++) {
        if (class >= distance && latest->by_class[class - distance])
            return latest->by_class[class - distance];
        if (class + distance < CLASSES && latest->by_class[class + distance])
            return latest->by_class[class + distance];
    }
    return NULL;
}

/* A new thread has nothing of its own to go by, so its process's stacks serve for short waits. */
static struct callchain *estimate(const struct waits *waits, const struct thread *thread, uint64_t duration)
{
    if (thread->state == WAIT_PREEMPTED)
        return thread->running;
    struct callchain *own = find_similar(&thread->latest, class_of(duration));
    if (own || duration > EASILY_MISSED_NS)
        return own;
    return find_similar(map_get(&waits->processes, (uint32_t)thread->pid), class_of(duration));
}

static void remember_stack(struct waits *waits, struct thread *thread, uint64_t duration)
{
    if (thread->state == WAIT_PREEMPTED) {
        set_chain(&thread->running, thread->chain);
        return;
    }
    struct latest_stacks *shared = map_intern(&waits->processes, (uint32_t)thread->pid, sizeof *shared);
    set_chain(&shared->by_class[class_of(duration)], thread->chain);
    set_chain(&thread->latest.by_class[class_of(duration)], thread->chain);
}

static void forget_process(struct waits *waits, int32_t pid)
{
    struct latest_stacks *shared = map_get(&waits->processes, (uint32_t)pid);
    if (shared)
        forget_latest(shared);
    map_delete(&waits->processes, (uint32_t)pid);
}

static void emit(struct waits *waits, const struct thread *thread, const struct wait *wait, uint64_t end,
                 uint64_t duration, const struct callchain *chain)
{
    if (waits->is_muted)
        return;
    struct sample_identity identity = {thread->pid, thread->tid, thread->cpu, end, waits->id};
    static const struct callchain none;
    chain = chain ? chain : &none;
    wait_encode(&waits->samples, wait, &identity, duration,
                wait->state == WAIT_BLOCKED ? chain->blocked_ip : chain->ip,
                bytes_of(chain->words, chain->size));
}

static void write_wait(struct waits *waits, struct thread *thread, uint64_t end)
{
    if (end <= thread->since)
        return;
    struct wait wait = {thread->state, thread->chain ? thread->origin : WAIT_STACK_ESTIMATED};
    if (thread->woken_at && thread->state == WAIT_BLOCKED) {
        wait.waker_tid = thread->waker.tid;
        wait.waker = bytes_of(thread->waker.name, strlen(thread->waker.name));
        wait.delay = end - MIN(end, MAX(thread->woken_at, thread->left_at));
    }
    emit(waits, thread, &wait, end, end - thread->since,
         thread->chain ? thread->chain : estimate(waits, thread, end - thread->left_at));
    thread->since = end;
}

/* A tick is due in each period on a CPU, but comes only in user code. The missing ones are the kernel's. */
static void account_running(struct waits *waits, struct thread *thread, uint64_t time, uint64_t ticks)
{
    int64_t period = (int64_t)waits->tick_period;
    thread->unseen += (int64_t)(time - MIN(time, thread->since)) - (int64_t)ticks * period;
    thread->since = MAX(thread->since, time);
    if (!period || thread->unseen < 2 * period)
        return;
    emit(waits, thread, &(struct wait){WAIT_RUNNING, WAIT_STACK_ESTIMATED}, time,
         (uint64_t)(thread->unseen - period), NULL);
    thread->unseen = period;
}

/* For an event that shows the thread on a CPU. If it seemed to be waiting, its switch in was lost. */
static void see_running(struct waits *waits, struct thread *thread, uint64_t time, uint64_t ticks)
{
    if (thread->phase == PHASE_WAITING)
        set_chain(&thread->chain, NULL);
    if (thread->phase != PHASE_RUNNING && thread->phase != PHASE_AWAKE)
        thread->since = time;
    thread->phase = PHASE_RUNNING;
    account_running(waits, thread, time, ticks);
}

static void begin_wait(struct thread *thread, enum wait_state state, uint64_t time)
{
    thread->phase = PHASE_WAITING;
    thread->state = state;
    thread->since = thread->left_at = time;
}

static bool wants_remote_stack(const struct thread *thread)
{
    return !thread->chain || thread->has_partial_chain;
}

/* The kernel's frames of one, and all of another. */
static struct callchain *join_chains(const struct callchain *kernel, const struct callchain *user)
{
    size_t size = 0;
    while (size < kernel->size && kernel->words[size / sizeof(uint64_t)] != (uint64_t)PERF_CONTEXT_USER)
        size += sizeof(uint64_t);
    if (size + user->size > WAITS_CALLCHAIN_ROOM)
        size = 0;
    struct callchain *chain = memory_allocate(sizeof *chain + size + user->size);
    *chain = (struct callchain){0, size + user->size, user->ip, user->blocked_ip};
    memcpy(chain->words, kernel->words, size);
    memcpy(chain->words + size / sizeof(uint64_t), user->words, user->size);
    return chain;
}

static void switch_out(struct waits *waits, struct thread *thread, const struct task_event *event)
{
    see_running(waits, thread, event->time, 0);
    begin_wait(thread, event->preempted ? WAIT_PREEMPTED : WAIT_BLOCKED, event->time);
    if ((waits->tick_period || thread->has_partial_chain) && !event->preempted && !thread->is_unread) {
        thread->is_unread = true;
        vector_push(&waits->unread, thread->tid);
    }
}

static void switch_in(struct waits *waits, struct thread *thread, uint64_t time)
{
    if (thread->phase == PHASE_AWAKE)
        begin_wait(thread, WAIT_PREEMPTED, waits->since);
    if (thread->phase == PHASE_WAITING) {
        write_wait(waits, thread, time);
        if (thread->chain)
            remember_stack(waits, thread, time - MIN(time, thread->left_at));
    }
    set_chain(&thread->chain, NULL);
    thread->phase = PHASE_RUNNING;
    thread->since = time;
    thread->woken_at = 0;
}

static void take_remote_stack(struct waits *waits, struct thread *thread, const struct task_event *event)
{
    if (thread->phase == PHASE_UNKNOWN)
        begin_wait(thread, WAIT_BLOCKED, waits->since);
    if (thread->phase != PHASE_WAITING || thread->state != WAIT_BLOCKED || thread->left_at > event->began)
        return;
    if (!thread->chain) {
        set_chain(&thread->chain, event->chain);
        thread->origin = WAIT_STACK_REMOTE;
    } else if (thread->has_partial_chain && event->chain) {
        set_chain(&thread->chain, join_chains(thread->chain, event->chain));
    }
    thread->has_partial_chain = false;
}

static void take_stack(struct waits *waits, struct thread *thread, const struct task_event *event)
{
    see_running(waits, thread, event->time, 0);
    set_chain(&thread->chain, event->chain);
    thread->origin = WAIT_STACK_EXACT;
    thread->has_partial_chain = event->is_partial;
    if (event->traced_tid && !thread->traced_tid) {
        thread->traced_tid = event->traced_tid;
        map_put(&waits->by_traced_tid, (uint32_t)thread->traced_tid, thread);
    }
}

static void forget_stacks(struct thread *thread)
{
    set_chain(&thread->chain, NULL);
    set_chain(&thread->running, NULL);
    forget_latest(&thread->latest);
}

static void remove_thread(struct waits *waits, struct thread *thread)
{
    if (map_get(&waits->by_traced_tid, (uint32_t)thread->traced_tid) == thread)
        map_remove(&waits->by_traced_tid, (uint32_t)thread->traced_tid);
    forget_stacks(thread);
    map_delete(&waits->threads, (uint32_t)thread->tid);
}

static struct thread *find_thread(struct waits *waits, const struct task_event *event)
{
    struct thread *thread = map_get(&waits->threads, (uint32_t)event->tid);
    /* After an exec, the thread that made it may have taken over its dead leader's number. */
    if (thread && thread->exited_at && event->kind == TASK_BIRTH) {
        remove_thread(waits, thread);
        thread = NULL;
    }
    if (!thread) {
        thread = memory_new(struct thread);
        *thread = (struct thread){event->pid, event->tid, .since = waits->since};
        map_put(&waits->threads, (uint32_t)event->tid, thread);
    }
    if (event->cpu >= 0)
        thread->cpu = event->cpu;
    return thread;
}

/* A thread can be woken while it is still on its way off the CPU, so this may come before its switch out. */
static void take_waking(struct waits *waits, const struct task_event *event)
{
    struct thread *thread =
        map_get(waits->renumbered ? &waits->by_traced_tid : &waits->threads, (uint32_t)event->tid);
    if (thread) {
        thread->woken_at = event->time;
        thread->waker = event->waker;
    }
}

static void take_event(struct waits *waits, const struct task_event *event)
{
    struct thread *thread = find_thread(waits, event);
    /* Whole CPUs go on to show its last switch out, which no switch in follows. */
    if (thread->exited_at)
        return;
    switch (event->kind) {
    case TASK_BIRTH:
        if (!event->is_exec)
            break;
        see_running(waits, thread, event->time, 0);
        forget_stacks(thread);
        forget_process(waits, thread->pid);
        break;
    case TASK_SWITCH_IN:
        switch_in(waits, thread, event->time);
        break;
    case TASK_TICK:
        see_running(waits, thread, event->time, event->chain ? 1 : event->lost_ticks);
        if (event->chain)
            set_chain(&thread->running, event->chain);
        break;
    case TASK_STACK:
        take_stack(waits, thread, event);
        break;
    case TASK_SWITCH_OUT:
        switch_out(waits, thread, event);
        break;
    case TASK_REMOTE_STACK:
        take_remote_stack(waits, thread, event);
        break;
    case TASK_AWAKE:
        thread->phase = thread->phase == PHASE_UNKNOWN ? PHASE_AWAKE : thread->phase;
        break;
    default:
        see_running(waits, thread, event->time, 0);
        thread->exited_at = event->time;
        forget_stacks(thread);
    }
}

/* Writes what has gone on for `longest`, so that a recording that is cut off lacks little. Frees the dead. */
static void flush_threads(struct waits *waits, uint64_t time, uint64_t longest)
{
    CLEANUP(map_free) struct map threads = map_copy(&waits->threads);
    map_each (slot, &threads) {
        struct thread *thread = slot->value;
        if (thread->exited_at && thread->exited_at + FLUSH_INTERVAL < time) {
            if (thread->tid == thread->pid)
                forget_process(waits, thread->pid);
            remove_thread(waits, thread);
        } else if (thread->phase == PHASE_WAITING && thread->since + longest <= time) {
            write_wait(waits, thread, time);
        } else if (thread->phase == PHASE_RUNNING && !thread->exited_at) {
            account_running(waits, thread, time, 0);
        }
    }
    waits->flushed_at = time;
}

static int compare_events(const void *left, const void *right)
{
    const struct task_event *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->kind, b->kind);
}

void waits_advance(struct waits *waits, uint64_t before)
{
    vector_sort(&waits->events, compare_events);
    size_t count = 0;
    for (; count < waits->events.count && waits->events.items[count].time < before; count++) {
        struct task_event *event = &waits->events.items[count];
        if (event->kind == TASK_WAKING)
            take_waking(waits, event);
        else
            take_event(waits, event);
        set_chain(&event->chain, NULL);
    }
    vector_drop_front(&waits->events, count);
    if (before - waits->flushed_at >= MIN(waits->longest, FLUSH_INTERVAL))
        flush_threads(waits, before, waits->longest);
}

void waits_mute(struct waits *waits, uint64_t time, bool muted)
{
    waits_advance(waits, time);
    flush_threads(waits, time, 0);
    waits->is_muted = muted;
}

void waits_finish(struct waits *waits, uint64_t time)
{
    flush_threads(waits, time, 0);
}

bool waits_next_unread(struct waits *waits, int32_t *pid, int32_t *tid)
{
    size_t count = 0;
    bool found = false;
    while (!found && count < waits->unread.count) {
        struct thread *thread = map_get(&waits->threads, (uint32_t)waits->unread.items[count++]);
        if (!thread)
            continue;
        /* One that is running may well be in its next wait by the time that we look. */
        found = !thread->exited_at && wants_remote_stack(thread);
        thread->is_unread = false;
        *pid = thread->pid;
        *tid = thread->tid;
    }
    vector_drop_front(&waits->unread, count);
    return found;
}

void waits_free(struct waits *waits)
{
    vector_each (event, &waits->events)
        set_chain(&event->chain, NULL);
    vector_free(&waits->events);
    map_each (slot, &waits->threads)
        forget_stacks(slot->value);
    map_each (slot, &waits->processes)
        forget_latest(slot->value);
    map_delete_all(&waits->threads);
    map_delete_all(&waits->processes);
    map_free(&waits->by_traced_tid);
    vector_free(&waits->unread);
    buffer_free(&waits->samples);
}
