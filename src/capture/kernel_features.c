#include "capture/kernel_features.h"

#include "base/file.h"
#include "base/remote_memory.h"
#include "base/text.h"
#include "binary/symbols/kallsyms.h"
#include "capture/capture.h"
#include "capture/clocks.h"
#include "capture/soft_lbr/pacer.h"
#include "capture/training.h"
#include "catalog/tracefs.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/ptrace.h>
#include <unistd.h>

/* What unwinding at 4,000 Hz needs so as to lose nothing. */
#define AMPLE_RING (4 * MIB)

/* Enough for a trial, which takes no sample. */
#define TRIAL_RING (128 * KIB)

#define RUN_AS_ROOT "run ringside with sudo"

#define lack(probe, remedy, ...) \
    (error_format((probe)->detail, 0, __VA_ARGS__), error_hint((probe)->detail, "%s", remedy))

struct probe {
    const struct feature_check *check;
    struct catalog *catalog;
    const struct kernel *kernel;
    bool is_root;
    struct error *detail;
};

struct feature_check {
    const char *name, *use;
    bool (*run)(const struct probe *probe);
    const char *events; /* as for -e */
    bool whole_cpus;
    const char *config; /* the kernel's option for them */
};

static bool explain_refusal(const struct probe *probe, enum paranoia needed)
{
    AUTO_FREE char *remedy = rights_remedy(probe->kernel, needed);
    return lack(probe, remedy, "kernel.perf_event_paranoid is %" PRId64,
                kernel_setting(probe->kernel, "perf_event_paranoid", 2));
}

/* Opens all that `record` would, on this process or on whole CPUs, and starts none of it. */
static bool try_recording(const struct probe *probe, const selection *chosen, struct sampling sampling)
{
    struct target target = {.whole_cpus = probe->check->whole_cpus, .command_pid = getpid()};
    sampling.clock = CLOCK_MONOTONIC;
    CLEANUP(warnings_free) struct warnings warnings = {0};
    CLEANUP(capture_close) struct capture capture = {probe->catalog, chosen, &sampling, &target, TRIAL_RING};
    if (sampling.burst_share)
        vector_push(&capture.producers, pacers_new());
    if (capture_try(&capture, &warnings, probe->detail)) {
        *probe->detail = (struct error){0}; /* of rings that were tried and did not fit */
        return true;
    }
    enum paranoia needed = rights_needed(&target, chosen, false).paranoia;
    if (probe->detail->code == EACCES && rights_are_lacking(probe->kernel, needed))
        return explain_refusal(probe, needed);
    return false;
}

/* Gives a failure a remedy, if it came without one. */
static bool advise(const struct probe *probe, const char *remedy)
{
    if (probe->detail->hint[0])
        return false;
    return error_hint(probe->detail, "%s", remedy);
}

static bool try_events(const struct probe *probe, const char *events, const char *cgroup)
{
    CLEANUP(selection_free) selection chosen = {0};
    if (!selection_parse(&chosen, probe->catalog, events, probe->detail))
        return false;
    vector_each (choice, &chosen)
        choice->cgroup = cgroup ? memory_string(cgroup) : NULL;
    return try_recording(probe, &chosen, (struct sampling){0});
}

static bool samples(const struct probe *probe)
{
    return try_events(probe, probe->check->events, NULL) ||
           advise(probe, "boot a kernel built with CONFIG_PERF_EVENTS=y");
}

static bool samples_own_programs(const struct probe *probe)
{
    if (!samples(probe))
        return false;
    uint64_t most = (uint64_t)kernel_setting(probe->kernel, "perf_event_max_sample_rate", 0);
    error_format(probe->detail, 0, "at up to %" PRIu64 " Hz",
                 MIN(most, NS_PER_SECOND / clocks_timer_resolution()));
    return true;
}

static bool samples_cgroups(const struct probe *probe)
{
    return try_events(probe, probe->check->events, "/") ||
           advise(probe, "sudo mount -t cgroup2 none /sys/fs/cgroup");
}

static bool has_fine_clock(const struct probe *probe)
{
    return !clocks_are_coarse(probe->kernel) ||
           lack(probe, "boot without clocksource=jiffies, and see what `dmesg | grep clocksource` distrusts",
                "the kernel's clocksource is jiffies%s",
                clocks_choose(probe->kernel) == CLOCKS_PERF ? ", so only the kernel's own events are exact"
                                                            : "");
}

static bool names_the_kernel(const struct probe *probe)
{
    if (kallsyms_text().address)
        return true;
    if (access("/proc/kallsyms", R_OK) != 0)
        return lack(probe, "boot a kernel built with CONFIG_KALLSYMS=y", "there is no /proc/kallsyms");
    const char *remedy = RUN_AS_ROOT ", or: sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1";
    if (kernel_setting(probe->kernel, "kptr_restrict", 0) > 1)
        remedy = "sudo sysctl kernel.kptr_restrict=1, and " RUN_AS_ROOT;
    else if (probe->is_root)
        remedy = "start the container with --cap-add SYSLOG";
    return lack(probe, remedy, "/proc/kallsyms hides its addresses");
}

static bool has_core_pmu(const struct probe *probe)
{
    vector_each (pmu, &probe->catalog->pmus)
        if (pmu->core)
            return true;
    return false;
}

static bool samples_cycles(const struct probe *probe)
{
    if (try_events(probe, "cycles", NULL))
        return true;
    if (!has_core_pmu(probe))
        return lack(probe, "use bare metal, or a virtual machine with a PMU (QEMU: -cpu host,pmu=on)",
                    "the kernel sees no PMU, so cpu-clock is sampled");
    return samples(probe) &&
           lack(probe, "have the hypervisor pass the counters through (QEMU: -cpu host,pmu=on)",
                "the CPU's PMU refuses to sample cycles");
}

static bool try_training(const struct probe *probe, enum training_source source)
{
    CLEANUP(selection_free) selection chosen = {0};
    struct sampling sampling = {0};
    return training_choose(source, probe->catalog, &chosen, &sampling, probe->detail) &&
           try_recording(probe, &chosen, sampling);
}

static bool records_branches(const struct probe *probe)
{
    if (has_core_pmu(probe) && !samples(probe))
        return false;
    return try_training(probe, TRAINING_HARDWARE) ||
           lack(probe, "use bare metal with an Intel CPU, or AMD's Zen 4 or later", "the CPU offers none");
}

/* A seccomp profile can forbid it, whatever Yama allows. Anything else finds that there is no such thread. */
static bool may_call_ptrace(void)
{
    return ptrace(PTRACE_SEIZE, 0, NULL, NULL) != 0 && errno == ESRCH;
}

/* Yama has one rule for tracing a process and for reading its memory. */
static bool passes_yama(const struct probe *probe)
{
    int scope = (int)kernel_setting(probe->kernel, "yama/ptrace_scope", 0);
    if (scope > 2)
        return lack(probe, "set kernel.yama.ptrace_scope=1 in /etc/sysctl.d, and reboot",
                    "ptrace is turned off");
    if (scope == 2 && !probe->is_root)
        return lack(probe, RUN_AS_ROOT ", or: sudo sysctl kernel.yama.ptrace_scope=1",
                    "kernel.yama.ptrace_scope is 2");
    if (scope == 1 && !probe->is_root)
        error_format(probe->detail, 0, "for a command; -p needs root, or kernel.yama.ptrace_scope=0");
    return true;
}

static bool reads_memory(const struct probe *probe)
{
    char original = 0, copy;
    if (!passes_yama(probe))
        return false;
    return remote_memory_read(getpid(), (uintptr_t)&original, &copy, sizeof copy) == sizeof copy ||
           lack(probe, "start the container with --cap-add SYS_PTRACE", "process_vm_readv is refused");
}

static bool follows_branches(const struct probe *probe)
{
    if (!try_training(probe, TRAINING_SOFTWARE))
        return advise(probe, "record without --pgo; profgen takes plain samples too");
    if (!passes_yama(probe))
        return false;
    return may_call_ptrace() ||
           lack(probe, "start the container with --cap-add SYS_PTRACE", "ptrace is refused");
}

static bool has_tracepoint(const struct probe *probe)
{
    char *name = (char *)probe->check->events;
    struct error err;
    int tracefs = catalog_tracefs(probe->catalog, &err);
    if (tracefs < 0) {
        const char *for_root = err.code == EACCES
                                   ? "start the container with -v /sys/kernel/tracing:/sys/kernel/tracing"
                                   : "boot a kernel built with CONFIG_FTRACE=y";
        return lack(probe, probe->is_root ? for_root : RUN_AS_ROOT, "%s",
                    err.code == EACCES ? "tracefs can be neither read nor mounted" : err.message);
    }
    AUTO_FREE char *remedy = memory_format("boot a kernel built with %s=y", probe->check->config);
    if (tracefs_id(tracefs, name) < 0)
        return lack(probe, remedy, "the kernel has no %s", name);
    AUTO_BUFFER struct buffer formats = {0};
    return (try_events(probe, name, NULL) &&
            tracefs_describe(tracefs, &(string_vector){&name, 1}, &formats, probe->detail)) ||
           advise(probe, probe->is_root ? "allow it in the security policy" : RUN_AS_ROOT);
}

/* They are made through tracefs, and recorded beside the scheduler's tracepoints. */
static bool has_uprobes(const struct probe *probe)
{
    if (!has_tracepoint(probe))
        return false;
    AUTO_CLOSE int fd = openat(probe->catalog->tracefs, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd >= 0)
        return true;
    int code = errno;
    if (code == ENOENT)
        return lack(probe, "boot a kernel built with CONFIG_UPROBE_EVENTS=y", "the kernel has none");
    const char *for_root = code == EROFS
                               ? "mount -o remount,rw /sys/kernel/tracing"
                               : "boot without lockdown=confidentiality, or allow it in the security policy";
    return lack(probe, probe->is_root ? for_root : RUN_AS_ROOT,
                "uprobe_events in tracefs cannot be written: %s", strerror(code));
}

static bool locks_rings(const struct probe *probe)
{
    if (!samples(probe))
        return false;
    struct error err;
    CLEANUP(rings_close)
    struct rings rings = {probe->kernel, &(struct sampling){.clock = CLOCK_MONOTONIC},
                          .needed = {"recording needs", PARANOIA_OWN_PROGRAMS}};
    bool opened = kernel_online_cpus(probe->kernel, &rings.online, &err) &&
                  rings_open(&rings, &rings.online, AMPLE_RING, &err);
    AUTO_FREE char *remedy = memory_format("ulimit -l %zu, or: sudo sysctl kernel.perf_event_mlock_kb=%zu",
                                           2 * AMPLE_RING * rings.online.count / KIB, 2 * AMPLE_RING / KIB);
    if (!opened)
        return lack(probe, remedy, "%s", err.message);
    if (rings.sample_size < AMPLE_RING)
        return lack(probe, remedy, "only rings of %zu KiB fit, so high rates may lose samples",
                    rings.sample_size / KIB);
    error_format(probe->detail, 0, "rings of %zu MiB fit", AMPLE_RING / MIB);
    return true;
}

static const struct feature_check checks[] = {
    {"your own programs", "record, top, stat, latency span", samples_own_programs, "cpu-clock"},
    {"time in the kernel", "kernel frames in stacks", samples, "cpu-clock:k"},
    {"whole CPUs", "-a, -C", samples, "cpu-clock", true},
    {"cgroups", "-G", samples_cgroups, "cpu-clock", true},
    {"kernel names", "names for kernel frames", names_the_kernel},
    {"locked memory", "room for stack copies", locks_rings, "cpu-clock"},
    {"a process's memory", "Python and Java frames, deep stacks", reads_memory},
    {"a fine clock", "exact latency and wall time", has_fine_clock},
    {"hardware counters", "-e cycles, IPC in stat", samples_cycles, "cpu-clock"},
    {"branch records (LBR)", "-b, -j, --call-graph lbr", records_branches, "cpu-clock"},
    {"software branch records", "record --pgo", follows_branches},
    {"tracepoints", "-e sched:*, latency wakeup and irq, exact --wall", has_tracepoint, "sched:sched_switch",
     true, "CONFIG_EVENT_TRACING"},
    {"uprobes", "latency function", has_uprobes, "sched:sched_switch", false, "CONFIG_EVENT_TRACING"},
    {"irqs-off tracepoints", "latency irqsoff", has_tracepoint, "preemptirq:irq_disable", true,
     "CONFIG_IRQSOFF_TRACER"},
    {"preempt-off tracepoints", "latency preemptoff", has_tracepoint, "preemptirq:preempt_disable", true,
     "CONFIG_PREEMPT_TRACER"},
};

bool kernel_feature_probe(struct catalog *catalog, size_t index, struct kernel_feature *feature)
{
    if (index >= countof(checks))
        return false;
    const struct feature_check *check = &checks[index];
    *feature = (struct kernel_feature){check->name, check->use};
    feature->present =
        check->run(&(struct probe){check, catalog, catalog->kernel, geteuid() == 0, &feature->detail});
    return true;
}
