/*
 * The way to the kernel: perf_event_open(2), and the files that describe the machine.
 *
 * Tests put their own in its place to play an older kernel or another CPU.
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "event/abi.h"

/* Where an event counts. */
struct kernel_place {
    int pid; /* a thread, -1 for all, or a cgroup's descriptor */
    int cpu;
    int group_fd;
    bool cgroup;
};

struct kernel {
    /* Returns a descriptor, or a negated errno value. */
    int (*open_event)(const struct perf_event_attr *attr, struct kernel_place place);
    const char *root; /* what stands before /sys and /proc/sys */
};

extern const struct kernel kernel_real;

/* What kernel_open_adapting() may give up besides bits that only newer kernels know. */
struct kernel_leeway {
    bool kernel_mode;   /* count user code alone, if that is all that is allowed */
    bool precision;     /* lower precise_ip until the PMU takes it */
    bool other_pmu;     /* for precision, count guests too, as AMD's IBS must; no group can follow it there */
    bool extended_type; /* leave it out, since the CPU is of that kind; Arm's PMUs take it from Linux 6.6 */
};

/*
 * Opens an event, changing `attr` no more than it takes for this kernel and user to accept it. On failure
 * `attr` is unchanged.
 */
int kernel_open_adapting(const struct kernel *kernel, struct perf_event_attr *attr, struct kernel_place place,
                         struct kernel_leeway leeway);

/* A number from /proc/sys/kernel. */
int64_t kernel_setting(const struct kernel *kernel, const char *name, int64_t fallback);

#define KERNEL_CAP_PERFMON 38

/* The least capability that lifts kernel.perf_event_paranoid here: "PERFMON" or "SYS_ADMIN". */
const char *kernel_perf_capability(const struct kernel *kernel);

bool kernel_online_cpus(const struct kernel *kernel, int_vector *cpus, struct error *err);
