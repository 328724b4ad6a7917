/* From a task's wake-up until it runs. The finder's `open` has those that wait, by the scheduler's id. */
#include "latency/pairing.h"

/* The bits of prev_state that mean anything but runnable. */
#define SLEEPING_STATES 0xff

/* A task can be woken while it is still on its way to sleep, which takes far less than this. */
#define LONGEST_RACE NS_PER_MS

/* A task that is moved this soon was only being placed, and had not begun to wait. */
#define PLACING_TIME (NS_PER_MS / 50)

/* A recorder that is stopping can miss the switch that follows a wake-up by less than this. */
#define SHORTEST_OPEN NS_PER_MS

struct waiter {
    struct interval interval; /* the CPU of its end is the one that it waits for */
    char comm[INTERVAL_COMM_SIZE];
};

static void choose_cpu(struct interval *interval, const struct hit *hit)
{
    if (hit_has(hit, HIT_TO_CPU))
        interval->end.cpu = (int32_t)hit_number(hit, HIT_TO_CPU);
}

static struct interval *find_interval(const struct finder *finder, int32_t id)
{
    struct waiter *waiter = map_get(&finder->open, (uint32_t)id);
    return waiter ? &waiter->interval : NULL;
}

/* Only a task that is not runnable is woken, so an earlier wake-up is over, even if its end was not seen. */
static void take_wakeup(struct finder *finder, const struct hit *hit)
{
    struct sched_task task = hit_task(hit, HIT_ID);
    struct waiter *waiter = map_intern(&finder->open, (uint32_t)task.id, sizeof *waiter);
    waiter->interval = (struct interval){hit->at, hit->at, .task_id = task.id, .priority = task.priority};
    memcpy(waiter->comm, task.comm, sizeof waiter->comm);
    choose_cpu(&waiter->interval, hit);
}

static void take_migration(struct finder *finder, const struct hit *hit)
{
    struct interval *interval = find_interval(finder, (int32_t)hit_number(hit, HIT_ID));
    if (!interval)
        return;
    choose_cpu(interval, hit);
    if (hit->at.time - interval->start.time < PLACING_TIME)
        return;
    interval->earlier.until = hit->at.time;
    interval->earlier.cpu = (int32_t)hit_number(hit, HIT_FROM_CPU);
    interval->earlier.holder = finder_cpu(finder, interval->earlier.cpu)->current;
}

/* A wake-up that found its task still running is followed by no switch to it. */
static void leave_cpu(struct finder *finder, const struct hit *hit)
{
    int32_t id = (int32_t)hit_number(hit, HIT_PREVIOUS_ID);
    const struct interval *interval = find_interval(finder, id);
    if (interval && (!(hit_number(hit, HIT_STATE) & SLEEPING_STATES) ||
                     hit->at.time - interval->start.time > LONGEST_RACE))
        map_delete(&finder->open, (uint32_t)id);
}

static bool is_chosen(const struct finder *finder, const struct interval *interval)
{
    return interval->task_id &&
           (!finder->options.real_time_only || interval->priority < INTERVAL_MIN_ORDINARY_PRIORITY);
}

static void take_switch(struct finder *finder, const struct hit *hit)
{
    leave_cpu(finder, hit);
    struct sched_task next = hit_task(hit, HIT_ID);
    struct finder_cpu *cpu = finder_cpu(finder, hit->at.cpu);
    /* An event that follows tasks sees no switch from another task to them. */
    if (hit->event->attr.inherit && !cpu->lost_at && cpu->current.priority != INTERVAL_NO_PRIORITY)
        finder->misses_switches |= cpu->current.id != hit_number(hit, HIT_PREVIOUS_ID);
    finder->switched_at = hit->at.time;
    cpu->current = next;
    cpu->running = next.id;
    struct interval *interval = find_interval(finder, next.id);
    if (!interval)
        return;
    interval->end = (struct instant){hit->at.time, hit->at.cpu, -1, scope_local_id(&finder->scope, next.id)};
    interval->name = bytes_of(next.comm, strlen(next.comm));
    interval->priority = next.priority;
    if (is_chosen(finder, interval))
        finder_enter(finder, interval, finder->lost_at);
    map_delete(&finder->open, (uint32_t)next.id);
}

void wakeups_take(struct finder *finder, const struct hit *hit)
{
    enum role role = hit->schema->role;
    scope_learn(&finder->scope, hit);
    /* A task that has had its CPU since before the recording is known only by what interrupts it. */
    struct finder_cpu *cpu = finder_cpu(finder, hit->at.cpu);
    if (cpu->current.id < 0)
        cpu->current.id = hit->at.tid;
    if (hit_has(hit, HIT_CURRENT))
        cpu->running = (int32_t)hit_number(hit, HIT_CURRENT);

    finder->sees_waking |= role == ROLE_WAKING;
    if (role == ROLE_WAKING || role == ROLE_WAKEUP_NEW || (role == ROLE_WAKEUP && !finder->sees_waking))
        take_wakeup(finder, hit);
    else if (role == ROLE_MIGRATE)
        take_migration(finder, hit);
    else if (role == ROLE_SWITCH)
        take_switch(finder, hit);
}

/* Whether we would have seen the task run. */
static bool is_known_to_wait(struct finder *finder, const struct interval *interval)
{
    if (finder_reads_windows(finder))
        return true;
    if (finder->misses_switches || finder_cpu(finder, interval->end.cpu)->running < 0)
        return false;
    return !finder->stopped_gradually || interval->end.time >= interval->start.time + SHORTEST_OPEN;
}

/* A CPU that changed hands without a switch shows that those were turned off before the other events. */
static uint64_t end_of_switches(const struct finder *finder, uint64_t time)
{
    if (!finder->stopped_gradually || time - finder->switched_at >= STOPPING_NS)
        return time;
    vector_each (cpu, &finder->cpus)
        if (cpu->current.priority != INTERVAL_NO_PRIORITY && cpu->running != cpu->current.id)
            return finder->switched_at;
    return time;
}

void wakeups_end(struct finder *finder, const struct interval_cutoff *cutoff)
{
    uint64_t time = end_of_switches(finder, cutoff->time);
    vector_each (cpu, &finder->cpus)
        map_delete(&finder->open, (uint32_t)cpu->running);
    map_each (slot, &finder->open) {
        const struct waiter *waiter = slot->value;
        struct interval interval = waiter->interval;
        const struct finder_cpu *cpu = finder_cpu(finder, interval.end.cpu);
        interval.end =
            (struct instant){time, interval.end.cpu, -1, scope_local_id(&finder->scope, interval.task_id)};
        interval.ending = ENDING_WATCH;
        interval.name = bytes_of(waiter->comm, strlen(waiter->comm));
        interval.holder = cpu->current;
        if (is_chosen(finder, &interval) && is_known_to_wait(finder, &interval))
            finder_enter_open(finder, &interval, finder->lost_at);
    }
}
