/* What `stat` adds counts up by: nothing, a part of the machine, or a thread. Any thread may call this. */
#pragma once

#include "event/kernel.h"

enum aggregation {
    AGGREGATE_ALL,
    AGGREGATE_CPU,
    AGGREGATE_CORE,
    AGGREGATE_DIE,
    AGGREGATE_SOCKET,
    AGGREGATE_NODE,
    AGGREGATE_THREAD,
};

/* One core, socket or the like. perf names it by a prefix and a number: "S0-D0-C" and 3, or "sshd-" and 812.
 */
struct aggregate {
    uint64_t key; /* tells them apart, and orders them */
    char prefix[32];
    int number;
};

/* `member` is a thread or a CPU. Only an online CPU has a topology. */
struct aggregate aggregate_of(const struct kernel *kernel, enum aggregation aggregation, int member);

static inline bool aggregation_joins_cpus(enum aggregation aggregation)
{
    return aggregation >= AGGREGATE_CORE && aggregation <= AGGREGATE_NODE;
}
