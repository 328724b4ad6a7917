/* How each kind of interval is put together from its two ends. For the finder alone. */
#pragma once

#include "latency/finder.h"

/* A recorder turns its events off one by one and CPU by CPU, which can take this long. */
#define STOPPING_NS (10 * NS_PER_MS)

/* Enters an interval, if its end is in scope. */
void finder_enter(struct finder *finder, const struct interval *interval, uint64_t lost_at);

/* The same for one that is still open. */
void finder_enter_open(struct finder *finder, const struct interval *interval, uint64_t lost_at);

/* Whether the records are only the windows that an earlier run kept. */
static inline bool finder_reads_windows(const struct finder *finder)
{
    return finder->windows && finder->windows->size;
}

/* Valid until the next call. Samples that name no CPU share one. */
struct finder_cpu *finder_cpu(struct finder *finder, int32_t cpu);

/* A thread exits, a process runs another program, or the watch ends. */
struct departure {
    enum interval_ending ending;
    uint64_t time;
    int32_t pid, tid;
};

/* Each kind's end function enters the intervals that are open. */
void spans_take(struct finder *finder, const struct sample_identity *identity, const struct synthetic *event);
void spans_end(struct finder *finder, const struct departure *departure);

void calls_take(struct finder *finder, const struct happening *happening);
void calls_check_stack(struct finder *finder, const struct event *event, const struct sample *sample);
void calls_end(struct finder *finder, const struct departure *departure);
bool calls_are_open(const struct finder *finder, int32_t tid);

void wakeups_take(struct finder *finder, const struct event *event, const struct happening *happening);
void wakeups_end(struct finder *finder, uint64_t time);

void handlers_take(struct finder *finder, const struct happening *happening);
void handlers_end(struct finder *finder, uint64_t time);

void critical_sections_take(struct finder *finder, const struct happening *happening);
void critical_sections_end(struct finder *finder, uint64_t time);
