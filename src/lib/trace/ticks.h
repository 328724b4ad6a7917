/* The clock that events are stamped with, and its conversion to one of the kernel's. All signal-safe. */
#pragma once

#include "lib/trace/arch.h"
#include "lib/trace/layout.h"

#include <time.h>

/* The CPU's counter, if the kernel itself trusts it to be steady and equal on all CPUs. */
enum layout_clock ticks_best_clock(void);

uint64_t ticks_of_kernel_clock(clockid_t clock);

static inline uint64_t ticks_now(enum layout_clock clock)
{
    return likely(clock == LAYOUT_CLOCK_COUNTER) ? arch_counter() : ticks_of_kernel_clock(CLOCK_MONOTONIC);
}

/* One moment on both clocks. */
struct ticks_anchor {
    uint64_t ticks, time;
};

/* A line through the latest anchor, with its slope from one that is a second or more older. */
struct ticks_scale {
    enum layout_clock clock;
    clockid_t target;
    struct ticks_anchor older, old, latest;
    double slope;
};

void ticks_scale_open(struct ticks_scale *scale, enum layout_clock clock, clockid_t target);

/* Takes a new anchor. Ticks from shortly before it convert best. */
void ticks_scale_update(struct ticks_scale *scale);

static inline uint64_t ticks_to_time(const struct ticks_scale *scale, uint64_t ticks)
{
    double since = (double)(int64_t)(ticks - scale->latest.ticks) * scale->slope;
    return scale->latest.time + (uint64_t)(int64_t)MAX(MIN(since, 0x1p62), -(double)scale->latest.time);
}
