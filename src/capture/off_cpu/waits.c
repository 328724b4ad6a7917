#include "capture/off_cpu/waits.h"

#define SWEEP_INTERVAL NS_PER_SECOND

/* Waits are alike if their durations have the same logarithm, from 1 µs to half a second and more. */
#define CLASSES 20
#define FARTHEST_CLASS 3
#define EASILY_MISSED_NS (4 * NS_PER_MS)

struct chain {
    size_t references, size;
    uint64_t ip, blocked_ip, words[];
};

/*
 * The latest stack that was seen in each class of wait. A remote read is as likely to fall in one wait of a
 * class as in another, so lending these to the waits that had none is fair.
 */
struct likeness {
    struct chain *by_class[CLASSES];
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
    bool is_curious;

    enum wait_state state;
    enum wait_origin origin;
    struct waker waker;
    struct chain *chain;   /* of the wait, or of the one that is about to begin */
    struct chain *running; /* where it was last seen at work */
    struct likeness likeness;
};

struct chain *chain_new(struct bytes words, uint64_t ip, uint64_t blocked_ip)
{
    size_t size = words.size - sizeof(uint64_t);
    struct chain *chain = memory_allocate(sizeof *chain + size);
    *chain = (struct chain){1, size, ip, blocked_ip};
    memcpy(chain->words, words.data + sizeof(uint64_t), size);
    return chain;
}

static void set_chain(struct chain **place, struct chain *chain)
{
    struct chain *old = *place;
    *place = chain;
    if (chain)
        chain->references++;
    if (old && !--old->references)
        free(old);
}

static void forget_likeness(struct likeness *likeness)
{
    for (size_t i = 0; i < CLASSES; i++)
        set_chain(&likeness->by_class[i], NULL);
}

static int class_of(uint64_t duration)
{
    return MIN(63 - __builtin_clzll(duration >> 10 | 1), CLASSES - 1);
}

static struct chain *chain_of_class(const struct likeness *likeness, int class)
{
    return likeness && class >= 0 && class < CLASSES ? likeness->by_class[class] : NULL;
}

static struct chain *find_like(const struct likeness *likeness, int class)
{
    struct chain *chain = NULL;
    for (int distance = 0; !chain && distance <= FARTHEST_CLASS; distance++)
        if (!(chain = chain_of_class(likeness, class - distance)))
            chain = chain_of_class(likeness, class + distance);
    return chain;
}

/*
 * A new thread has nothing of its own to go by, so its process's waits serve for those that are easily
 * missed.
 */
static struct chain *estimate(const struct waits *waits, const struct thread *thread, uint64_t duration)
{
    if (thread->state == WAIT_PREEMPTED)
        return thread->running;
    struct chain *own = find_like(&thread->likeness, class_of(duration));
    return own || duration > EASILY_MISSED_NS
               ? own
               : find_like(map_get(&waits->processes, (uint32_t)thread->pid), class_of(duration));
}

static void learn(struct waits *waits, struct thread *thread, uint64_t duration)
{
    if (thread->state == WAIT_PREEMPTED) {
        set_chain(&thread->running, thread->chain);
        return;
    }
    struct likeness *shared = map_get(&waits->processes, (uint32_t)thread->pid);
    if (!shared)
        map_put(&waits->processes, (uint32_t)thread->pid, shared = memory_new(struct likeness));
    set_chain(&shared->by_class[class_of(duration)], thread->chain);
    set_chain(&thread->likeness.by_class[class_of(duration)], thread->chain);
}

static void forget_process(struct waits *waits, int32_t pid)
{
    AUTO_FREE struct likeness *shared = map_get(&waits->processes, (uint32_t)pid);
    if (shared) {
        forget_likeness(shared);
        map_remove(&waits->processes, (uint32_t)pid);
    }
}

static void emit(struct waits *waits, const struct thread *thread, const struct wait *wait, uint64_t end,
                 uint64_t duration, const struct chain *chain)
{
    struct sample_identity identity = {thread->pid, thread->tid, thread->cpu, end, waits->id};
    wait_encode(&waits->samples, wait, &identity, duration,
                !chain                        ? 0
                : wait->state == WAIT_BLOCKED ? chain->blocked_ip
                                              : chain->ip,
                chain ? bytes_of(chain->words, chain->size) : bytes_of(NULL, 0));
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

/*
 * A tick is due once in each period on a CPU, but comes only in user code. Those that are missing are the
 * kernel's.
 */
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

/* For a moment that shows the thread on a CPU. If it seemed to be waiting, its switch in was lost. */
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

static void switch_out(struct waits *waits, struct thread *thread, const struct moment *moment)
{
    see_running(waits, thread, moment->time, 0);
    begin_wait(thread, moment->preempted ? WAIT_PREEMPTED : WAIT_BLOCKED, moment->time);
    if (waits->tick_period && !moment->preempted && !thread->is_curious) {
        thread->is_curious = true;
        vector_push(&waits->curious, thread->tid);
    }
}

static void switch_in(struct waits *waits, struct thread *thread, uint64_t time)
{
    if (thread->phase == PHASE_AWAKE)
        begin_wait(thread, WAIT_PREEMPTED, waits->since);
    if (thread->phase == PHASE_WAITING) {
        write_wait(waits, thread, time);
        if (thread->chain)
            learn(waits, thread, time - MIN(time, thread->left_at));
    }
    set_chain(&thread->chain, NULL);
    thread->phase = PHASE_RUNNING;
    thread->since = time;
    thread->woken_at = 0;
}

static void take_remote_stack(struct waits *waits, struct thread *thread, const struct moment *moment)
{
    if (thread->phase == PHASE_UNKNOWN)
        begin_wait(thread, WAIT_BLOCKED, waits->since);
    if (thread->phase == PHASE_WAITING && thread->state == WAIT_BLOCKED && thread->left_at <= moment->began &&
        !thread->chain) {
        set_chain(&thread->chain, moment->chain);
        thread->origin = WAIT_STACK_REMOTE;
    }
}

static void take_stack(struct waits *waits, struct thread *thread, const struct moment *moment)
{
    see_running(waits, thread, moment->time, 0);
    set_chain(&thread->chain, moment->chain);
    thread->origin = WAIT_STACK_EXACT;
    if (moment->traced_tid && !thread->traced_tid)
        map_put(&waits->by_traced_tid, (uint32_t)(thread->traced_tid = moment->traced_tid), thread);
}

static void forget_stacks(struct thread *thread)
{
    set_chain(&thread->chain, NULL);
    set_chain(&thread->running, NULL);
    forget_likeness(&thread->likeness);
}

static void remove_thread(struct waits *waits, struct thread *thread)
{
    if (map_get(&waits->by_traced_tid, (uint32_t)thread->traced_tid) == thread)
        map_remove(&waits->by_traced_tid, (uint32_t)thread->traced_tid);
    map_remove(&waits->threads, (uint32_t)thread->tid);
    forget_stacks(thread);
    free(thread);
}

static struct thread *find_thread(struct waits *waits, const struct moment *moment)
{
    struct thread *thread = map_get(&waits->threads, (uint32_t)moment->tid);
    /* After an exec, the thread that made it may have taken over its dead leader's number. */
    if (thread && thread->exited_at && moment->kind == MOMENT_BIRTH) {
        remove_thread(waits, thread);
        thread = NULL;
    }
    if (!thread) {
        thread = memory_new(struct thread);
        *thread = (struct thread){moment->pid, moment->tid, .since = waits->since};
        map_put(&waits->threads, (uint32_t)moment->tid, thread);
    }
    if (moment->cpu >= 0)
        thread->cpu = moment->cpu;
    return thread;
}

/* A thread can be woken while it is still on its way off the CPU, so this may come before its switch out. */
static void take_waking(struct waits *waits, const struct moment *moment)
{
    struct thread *thread =
        map_get(waits->renumbered ? &waits->by_traced_tid : &waits->threads, (uint32_t)moment->tid);
    if (thread) {
        thread->woken_at = moment->time;
        thread->waker = moment->waker;
    }
}

static void take_moment(struct waits *waits, const struct moment *moment)
{
    struct thread *thread = find_thread(waits, moment);
    /* Whole CPUs go on to show its last switch out, which no switch in follows. */
    if (thread->exited_at)
        return;
    switch (moment->kind) {
    case MOMENT_BIRTH:
        if (!moment->is_exec)
            break;
        see_running(waits, thread, moment->time, 0);
        forget_stacks(thread);
        forget_process(waits, thread->pid);
        break;
    case MOMENT_IN:
        switch_in(waits, thread, moment->time);
        break;
    case MOMENT_TICK:
        see_running(waits, thread, moment->time, moment->chain ? 1 : moment->lost_ticks);
        if (moment->chain)
            set_chain(&thread->running, moment->chain);
        break;
    case MOMENT_STACK:
        take_stack(waits, thread, moment);
        break;
    case MOMENT_OUT:
        switch_out(waits, thread, moment);
        break;
    case MOMENT_REMOTE_STACK:
        take_remote_stack(waits, thread, moment);
        break;
    case MOMENT_AWAKE:
        thread->phase = thread->phase == PHASE_UNKNOWN ? PHASE_AWAKE : thread->phase;
        break;
    default:
        see_running(waits, thread, moment->time, 0);
        thread->exited_at = moment->time;
        forget_stacks(thread);
    }
}

/*
 * Writes what has gone on for `longest`, so that a recording that is cut off lacks little; and forgets the
 * dead.
 */
static void sweep(struct waits *waits, uint64_t time, uint64_t longest)
{
    VECTOR(struct thread *) dead = {0};
    map_each (slot, &waits->threads) {
        struct thread *thread = slot->value;
        if (thread->exited_at && thread->exited_at + SWEEP_INTERVAL < time)
            vector_push(&dead, thread);
        else if (thread->phase == PHASE_WAITING && thread->since + longest <= time)
            write_wait(waits, thread, time);
        else if (thread->phase == PHASE_RUNNING && !thread->exited_at)
            account_running(waits, thread, time, 0);
    }
    vector_each (thread, &dead) {
        if ((*thread)->tid == (*thread)->pid)
            forget_process(waits, (*thread)->pid);
        remove_thread(waits, *thread);
    }
    vector_free(&dead);
    waits->swept_at = time;
}

static int compare_moments(const void *left, const void *right)
{
    const struct moment *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->kind, b->kind);
}

void waits_settle(struct waits *waits, uint64_t before)
{
    vector_sort(&waits->moments, compare_moments);
    size_t count = 0;
    for (; count < waits->moments.count && waits->moments.items[count].time < before; count++) {
        struct moment *moment = &waits->moments.items[count];
        if (moment->kind == MOMENT_WAKING)
            take_waking(waits, moment);
        else
            take_moment(waits, moment);
        set_chain(&moment->chain, NULL);
    }
    vector_drop_front(&waits->moments, count);
    if (before - waits->swept_at >= MIN(waits->longest, SWEEP_INTERVAL))
        sweep(waits, before, waits->longest);
}

void waits_finish(struct waits *waits, uint64_t time)
{
    sweep(waits, time, 0);
}

bool waits_take_curious(struct waits *waits, int32_t *pid, int32_t *tid)
{
    size_t count = 0;
    bool found = false;
    while (!found && count < waits->curious.count) {
        struct thread *thread = map_get(&waits->threads, (uint32_t)waits->curious.items[count++]);
        if (!thread)
            continue;
        /* One that is running may well be in its next wait by the time that we look. */
        found = !thread->exited_at && !thread->chain;
        thread->is_curious = false;
        *pid = thread->pid;
        *tid = thread->tid;
    }
    vector_drop_front(&waits->curious, count);
    return found;
}

void waits_free(struct waits *waits)
{
    vector_each (moment, &waits->moments)
        set_chain(&moment->chain, NULL);
    vector_free(&waits->moments);
    map_each (slot, &waits->threads) {
        forget_stacks(slot->value);
        free(slot->value);
    }
    map_each (slot, &waits->processes) {
        forget_likeness(slot->value);
        free(slot->value);
    }
    map_free(&waits->threads);
    map_free(&waits->processes);
    map_free(&waits->by_traced_tid);
    vector_free(&waits->curious);
    buffer_free(&waits->samples);
}
