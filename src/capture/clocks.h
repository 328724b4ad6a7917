/*
 * The clock that events are timed by, on a machine whose own may be coarse.
 *
 * With jiffies as its clocksource, the kernel's clocks step once a tick, and miss the ticks for which
 * interrupts were off. perf's default clock does neither, if it runs on the CPU's counter.
 */
#pragma once

#include "event/kernel.h"

#include <time.h>

/* What an event without use_clockid is timed by. */
#define CLOCKS_PERF ((clockid_t)(-1))

bool clocks_are_coarse(const struct kernel *kernel);

/* In nanoseconds. It is a whole tick if the clocks are coarse, or high-resolution timers are off. */
uint64_t clocks_timer_resolution(void);

/* CLOCK_MONOTONIC, unless that is coarse and CLOCKS_PERF is not. Call it before there are other threads. */
clockid_t clocks_choose(const struct kernel *kernel);

/* For any thread. CLOCKS_PERF can be read only once it has been chosen. */
uint64_t clocks_now(clockid_t clock);
