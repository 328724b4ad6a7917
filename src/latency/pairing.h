/* How each kind of interval is paired from its two ends. For the finder alone. */
#pragma once

#include "latency/finder.h"

/* A recorder turns its events off one by one and CPU by CPU, which can take this long. */
#define STOPPING_NS (10 * NS_PER_MS)

/* An interrupt handler that has been entered. */
struct open_handler {
    struct instant start;
    const char *subject; /* its schema's */
    int64_t number;
    int64_t context; /* FLAG_HARD_IRQ or FLAG_SOFT_IRQ, if its entry had that */
    char name[48];
};

struct finder_cpu {
    uint64_t sampled_at, sampled_before; /* its last two samples */
    uint64_t lost_at;
    struct sched_task current; /* as of its last switch */
    int32_t running;           /* the scheduler's id as of its last event, or -1 */
    struct open_handler hard;
    unsigned disabled; /* a bit for interrupts, and one for preemption */
    bool idle;
    struct instant critical_since; /* its time is 0 outside such a section */
};

/* Valid until the next call. Samples that name no CPU share one. */
struct finder_cpu *finder_cpu(struct finder *finder, int32_t cpu);

/* Whether an interval passes the scope and the filter. */
bool finder_covers(const struct finder *finder, const struct interval *interval);

/* These count an interval that does: one that has ended, or one that is still open. */
void finder_enter(struct finder *finder, const struct interval *interval, uint64_t lost_at);
void finder_enter_open(struct finder *finder, const struct interval *interval, uint64_t lost_at);

/* Whether the records are only the windows that an earlier run kept. */
static inline bool finder_reads_windows(const struct finder *finder)
{
    return finder->windows && finder->windows->size;
}

/* Two ends that were sampled now and then need not belong together. */
static inline bool has_every_hit(const struct event *event)
{
    return !event->attr.freq && event->attr.sample_period <= 1;
}

/* A thread exits, a process runs another program, or the watch ends. */
struct interval_cutoff {
    enum interval_ending ending;
    uint64_t time;
    int32_t pid, tid;
};

/* Each kind takes events, and enters its open intervals at a cutoff. The last three only see the watch's. */
void spans_take(struct finder *finder, const struct span_event *event);
void spans_end(struct finder *finder, const struct interval_cutoff *cutoff);
void calls_take(struct finder *finder, const struct hit *hit);
void calls_end(struct finder *finder, const struct interval_cutoff *cutoff);
void between_take(struct finder *finder, const struct hit *hit);
void system_calls_take(struct finder *finder, const struct hit *hit);
void pairs_end(struct finder *finder, const struct interval_cutoff *cutoff);
void wakeups_take(struct finder *finder, const struct hit *hit);
void wakeups_end(struct finder *finder, const struct interval_cutoff *cutoff);
void handlers_take(struct finder *finder, const struct hit *hit);
void handlers_end(struct finder *finder, const struct interval_cutoff *cutoff);
void sections_take(struct finder *finder, const struct hit *hit);
void sections_end(struct finder *finder, const struct interval_cutoff *cutoff);

void calls_check_stack(struct finder *finder, const struct event *event, const struct sample *sample);
bool calls_are_open(const struct finder *finder, int32_t tid);
bool pairs_are_open(const struct finder *finder, int32_t tid);
bool between_check_events(struct finder *finder, const struct events *events, struct error *err);
