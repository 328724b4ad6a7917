/* From a task's wake-up until it runs. The finder's `open` has those that wait, by the scheduler's id. */
#include "latency/pairing.h"

/* The bits of prev_state that mean anything but runnable. */
#define SLEEPING_STATES 0xff

/* A task can be woken while it is still on its way to sleep, which takes far less than this. */
#define LONGEST_RACE NS_PER_MS

/* A task that is moved this soon was only being placed, and had not begun to wait. */
#define PLACING_TIME (NS_PER_MS / 50)

static void forget(struct finder *finder, int32_t id)
{
    free(map_get(&finder->open, (uint32_t)id));
    map_remove(&finder->open, (uint32_t)id);
}

/* Only a task that is not runnable is woken, so an earlier wake-up is over, even if its end was not seen. */
static void take_wakeup(struct finder *finder, const struct happening *happening)
{
    int32_t id = (int32_t)happening_number(happening, DETAIL_ID);
    struct interval *interval = map_get(&finder->open, (uint32_t)id);
    if (!interval)
        map_put(&finder->open, (uint32_t)id, interval = memory_allocate(sizeof *interval));
    *interval = (struct interval){.start = happening->at, .task_id = id};
}

static void take_migration(struct finder *finder, const struct happening *happening)
{
    struct interval *interval = map_get(&finder->open, (uint32_t)happening_number(happening, DETAIL_ID));
    if (!interval || happening->at.time - interval->start.time < PLACING_TIME)
        return;
    interval->earlier.until = happening->at.time;
    interval->earlier.cpu = (int32_t)happening_number(happening, DETAIL_FROM_CPU);
    interval->earlier.holder = finder_cpu(finder, interval->earlier.cpu)->current;
}

/* A wake-up that found its task still running is followed by no switch to it. */
static void leave_cpu(struct finder *finder, const struct happening *happening)
{
    int32_t id = (int32_t)happening_number(happening, DETAIL_PREVIOUS_ID);
    const struct interval *interval = map_get(&finder->open, (uint32_t)id);
    if (interval && (!(happening_number(happening, DETAIL_STATE) & SLEEPING_STATES) ||
                     happening->at.time - interval->start.time > LONGEST_RACE))
        forget(finder, id);
}

static void take_switch(struct finder *finder, const struct happening *happening)
{
    leave_cpu(finder, happening);
    struct scheduled next = happening_task(happening, DETAIL_ID);
    finder_cpu(finder, happening->at.cpu)->current = next;
    struct interval *interval = map_get(&finder->open, (uint32_t)next.id);
    if (!interval)
        return;
    interval->end =
        (struct instant){happening->at.time, happening->at.cpu, -1, scope_local_id(&finder->scope, next.id)};
    interval->name = bytes_of(next.comm, strlen(next.comm));
    interval->priority = next.priority;
    if (next.id && (!finder->real_time_only || next.priority < INTERVAL_LEAST_ORDINARY_PRIORITY))
        finder_enter(finder, interval, finder->lost_at);
    forget(finder, next.id);
}

void wakeups_take(struct finder *finder, const struct happening *happening)
{
    enum role role = happening->meaning->role;
    scope_learn(&finder->scope, happening);
    /* A task that has had its CPU since before the recording is known only by what interrupts it. */
    struct scheduled *current = &finder_cpu(finder, happening->at.cpu)->current;
    if (current->id < 0)
        current->id = happening->at.tid;

    finder->sees_waking |= role == ROLE_WAKING;
    if (role == ROLE_WAKING || role == ROLE_BIRTH || (role == ROLE_WAKEUP && !finder->sees_waking))
        take_wakeup(finder, happening);
    else if (role == ROLE_MIGRATE)
        take_migration(finder, happening);
    else if (role == ROLE_SWITCH)
        take_switch(finder, happening);
}
