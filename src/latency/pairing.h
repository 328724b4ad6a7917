/* How each kind of interval is put together from its two ends. For the finder alone. */
#pragma once

#include "latency/finder.h"

/* Enters an interval, if its end is in scope. */
void finder_enter(struct finder *finder, const struct interval *interval, uint64_t lost_at);

/* Valid until the next call. Samples that name no CPU share one. */
struct finder_cpu *finder_cpu(struct finder *finder, int32_t cpu);

void calls_take(struct finder *finder, const struct happening *happening);

/* Closes the calls of a thread that has exited, or with a tid of -1 all calls. */
void calls_end_thread(struct finder *finder, int32_t tid);

void wakeups_take(struct finder *finder, const struct happening *happening);

void handlers_take(struct finder *finder, const struct happening *happening);
void critical_sections_take(struct finder *finder, const struct happening *happening);
