/* Counting events, as for `perf stat`, on any target that can be recorded. One thread at a time. */
#pragma once

#include "capture/rings/rings.h"
#include "capture/target/target.h"

/* What a counter gained. Its value is scaled up for the time that it had to share the hardware. */
struct count {
    double value;
    uint64_t enabled, running; /* nanoseconds */
};

struct counter_descriptor {
    int fd, cpu, tid;
    bool leads;       /* its group, which it enables and disables; false once its CPU has been opened again */
    uint64_t last[3]; /* the value, and the times enabled and running */
};

struct counter {
    const struct choice *choice;
    char *name;                  /* with ":u" if this user may count no more */
    struct perf_event_attr attr; /* as the kernel took it */
    char *unit;
    double scale; /* of a value, to that unit */
    bool is_refused, is_paused;
    bool by_thread;           /* it is read for one thread at a time, and not for one CPU */
    bool is_pinned_to_cpus;   /* a task's, on some CPUs only: its time elsewhere is no loss to make up for */
    bool is_spread_over_cpus; /* a task's, on each CPU of one kind of core, since no other way chooses a kind
                               */
    VECTOR(struct counter_descriptor) descriptors;
};

struct counters {
    VECTOR(struct counter) all;
    int_vector cpus; /* the target's, or just -1 for any */
    int_vector tids; /* likewise */
    bool on_exec;
    struct cpu_ring watcher;
};

struct counters_request {
    const struct catalog *catalog;
    const selection *chosen;
    const struct target *target;
    bool on_exec;   /* counting starts by itself when the target's command does */
    bool by_thread; /* for whole CPUs, each thread that exists is counted in their place */
};

/* An event that the machine lacks is no error. On failure, close them all the same. */
bool counters_open(struct counters *counters, const struct counters_request *request, struct error *err);
void counters_close(struct counters *counters);

/* Counts on a whole CPU that has come online, from the next counters_start(). Its earlier counts are kept. */
bool counters_reopen(struct counters *counters, const struct counters_request *request, int cpu,
                     struct error *err);

/* Call the first before the process forks. The second says whether any that it started has yet to exit. */
void counters_watch_descendants(struct counters *counters, const struct kernel *kernel, int pid);
bool counters_have_descendants(const struct counters *counters);

/* This leaves out those that are paused, or start with the command. */
void counters_start(const struct counters *counters);
void counters_stop(const struct counters *counters);

/* Enables or pauses the counters of that name with their groups, or all. False if none has the name. */
bool counters_enable(struct counters *counters, const char *name, bool enabled);

/* The gain since the last reading: on one CPU or thread, or with -1 on all. */
struct count counter_read(struct counter *counter, int member);

bool counter_is_on(const struct counter *counter, int member);

static inline bool counter_is_supported(const struct counter *counter)
{
    return !counter->is_refused || counter->descriptors.count;
}
