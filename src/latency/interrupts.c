/* The intervals of one CPU: handlers, and sections with interrupts or preemption off. */
#include "latency/pairing.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#define IDLE_EXIT UINT32_MAX

enum {
    DISABLED_IRQS = 1 << 0,
    DISABLED_PREEMPTION = 1 << 1
};

static void name_handler(struct open_handler *handler, const struct hit *entry)
{
    static const char *const soft_names[] = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                             "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};
    struct bytes name = tracepoint_field_text(entry->schema->fields[HIT_NAME], entry->raw);
    bool is_soft = entry->schema->role == ROLE_SOFT_ENTRY;
    const char *known = is_soft && (uint64_t)handler->number < countof(soft_names)
                            ? soft_names[handler->number]
                            : handler->subject;
    if (known)
        name = bytes_of(known, strlen(known));
    if (name.size)
        memcpy(handler->name, name.data, MIN(name.size, sizeof handler->name - 1));
    else
        snprintf(handler->name, sizeof handler->name, "%s %" PRId64, is_soft ? "softirq" : "irq",
                 handler->number);
}

static void enter_handler(struct open_handler *handler, const struct hit *entry)
{
    *handler = (struct open_handler){entry->at, entry->schema->subject, hit_number(entry, HIT_NUMBER)};
    handler->context = hit_number(entry, HIT_FLAGS) &
                       (entry->schema->role == ROLE_HARD_ENTRY ? FLAG_HARD_IRQ : FLAG_SOFT_IRQ);
    name_handler(handler, entry);
}

/* An event outside the handler's context shows that it has returned, though its exit was not recorded. */
static void check_context(struct open_handler *handler, const struct hit *hit)
{
    if (hit_has(hit, HIT_FLAGS) && (handler->context & ~hit_number(hit, HIT_FLAGS)))
        handler->start.time = 0;
}

static void leave_handler(struct finder *finder, struct open_handler *handler, const struct hit *exit)
{
    if (!handler->start.time || !handler->subject != !exit->schema->subject ||
        handler->number != hit_number(exit, HIT_NUMBER))
        return;
    struct interval interval = {handler->start, exit->at, bytes_of(handler->name, strlen(handler->name))};
    finder_enter(finder, &interval, finder_cpu(finder, exit->at.cpu)->lost_at);
    handler->start.time = 0;
}

/*
 * Hard handlers do not nest. A soft one can be interrupted by them, and on a real-time kernel preempted too,
 * so the finder's `open` has those by CPU and thread.
 */
void handlers_take(struct finder *finder, const struct hit *hit)
{
    enum role role = hit->schema->role;
    uint64_t key = (uint64_t)(uint32_t)hit->at.cpu << 32 | (uint32_t)hit->at.tid;
    struct open_handler *hard = &finder_cpu(finder, hit->at.cpu)->hard;
    struct open_handler *soft =
        role == ROLE_SOFT_ENTRY ? map_intern(&finder->open, key, sizeof *soft) : map_get(&finder->open, key);
    if (role == ROLE_HARD_ENTRY || role == ROLE_SOFT_ENTRY)
        enter_handler(role == ROLE_HARD_ENTRY ? hard : soft, hit);
    if (role == ROLE_HARD_EXIT)
        leave_handler(finder, hard, hit);
    if (role == ROLE_SWITCH)
        hard->start.time = 0;
    check_context(hard, hit);
    if (soft && role == ROLE_SOFT_EXIT) {
        leave_handler(finder, soft, hit);
        map_delete(&finder->open, key);
    } else if (soft) {
        check_context(soft, hit);
    }
}

static void enter_open(struct finder *finder, struct instant start, uint64_t time, const char *name)
{
    struct interval interval = {start, start, bytes_of(name, strlen(name)), .ending = ENDING_WATCH};
    interval.end.time = time;
    if (start.time)
        finder_enter_open(finder, &interval, finder_cpu(finder, start.cpu)->lost_at);
}

void handlers_end(struct finder *finder, const struct interval_cutoff *cutoff)
{
    /* Another CPU's events are turned off inside a function call interrupt, whose exit is then missing. */
    vector_each (cpu, &finder->cpus)
        if (!finder->stopped_gradually || !text_starts_with(cpu->hard.name, "call_function"))
            enter_open(finder, cpu->hard.start, cutoff->time, cpu->hard.name);
    map_each (slot, &finder->open) {
        const struct open_handler *soft = slot->value;
        enter_open(finder, soft->start, cutoff->time, soft->name);
    }
}

static void follow_state(struct finder_cpu *cpu, const struct hit *hit)
{
    enum role role = hit->schema->role;
    unsigned bit = role == ROLE_IRQS_OFF || role == ROLE_IRQS_ON ? DISABLED_IRQS : DISABLED_PREEMPTION;
    if (role == ROLE_IRQS_OFF || role == ROLE_PREEMPT_OFF)
        cpu->disabled |= bit;
    else if (role == ROLE_IRQS_ON || role == ROLE_PREEMPT_ON)
        cpu->disabled &= ~bit;
    else if (role == ROLE_IDLE)
        cpu->idle = (uint32_t)hit_number(hit, HIT_STATE) != IDLE_EXIT;
    /* Only the idle task sleeps, so this makes up for a lost exit from idle. */
    cpu->idle &= hit->at.tid <= 0;
}

/* A CPU goes idle with both off, and yet wakes at once. As in ftrace, that time is no critical section. */
void sections_take(struct finder *finder, const struct hit *hit)
{
    enum interval_kind kind = finder->stats.options.kind;
    unsigned watched = (kind != INTERVAL_PREEMPTOFF ? DISABLED_IRQS : 0) |
                       (kind != INTERVAL_IRQSOFF ? DISABLED_PREEMPTION : 0);
    struct finder_cpu *cpu = finder_cpu(finder, hit->at.cpu);
    follow_state(cpu, hit);
    bool is_critical = (cpu->disabled & watched) && !cpu->idle;
    struct instant since = cpu->critical_since;
    enum role role = hit->schema->role;
    if (is_critical && !since.time) {
        cpu->critical_since = hit->at;
    } else if (!is_critical && since.time) {
        cpu->critical_since.time = 0;
        finder_enter(finder, &(struct interval){since, hit->at, bytes_of("", 0)}, cpu->lost_at);
    } else if (is_critical && since.time <= cpu->lost_at && kind != INTERVAL_PREEMPTIRQSOFF &&
               role == (kind == INTERVAL_IRQSOFF ? ROLE_IRQS_OFF : ROLE_PREEMPT_OFF)) {
        /* The end of the last section was lost, and this is a new one. */
        finder->stats.spanning_losses++;
        cpu->critical_since = hit->at;
    }
}

void sections_end(struct finder *finder, const struct interval_cutoff *cutoff)
{
    vector_each (cpu, &finder->cpus)
        enter_open(finder, cpu->critical_since, cutoff->time, "");
}
