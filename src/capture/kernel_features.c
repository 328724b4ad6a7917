#include "capture/kernel_features.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/symbols/kallsyms.h"
#include "capture/rings.h"
#include "capture/training.h"
#include "catalog/tracefs.h"

#include <errno.h>
#include <sched.h>
#include <unistd.h>

/* What unwinding at 4,000 Hz needs so as to lose nothing. */
#define AMPLE_RING (4 * MIB)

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
    int needed;                      /* the highest perf_event_paranoid that allows it */
    const char *tracepoint, *config; /* that it needs, and the kernel's option for that */
};

static bool try_clock(const struct probe *probe)
{
    int needed = probe->check->needed,
        paranoia = (int)kernel_setting(probe->kernel, "perf_event_paranoid", 2);
    struct perf_event_attr attr = {PERF_TYPE_SOFTWARE, sizeof attr, PERF_COUNT_SW_CPU_CLOCK, .disabled = 1,
                                   .exclude_kernel = needed != 1};
    struct kernel_place place = {needed ? 0 : -1, needed ? -1 : sched_getcpu(), -1, false};
    AUTO_CLOSE int fd = probe->kernel->open_event(&attr, place);
    if (fd >= 0)
        return true;
    if (fd == -ENOSYS)
        return lack(probe, "boot a kernel built with CONFIG_PERF_EVENTS=y",
                    "the kernel has no perf_event_open");
    if (probe->is_root || paranoia <= needed)
        return lack(probe, "start the container with --cap-add PERFMON, or allow it in the security policy",
                    "perf_event_open is refused: %s", strerror(-fd));
    AUTO_FREE char *remedy =
        memory_format(RUN_AS_ROOT ", or: sudo sysctl kernel.perf_event_paranoid=%d", needed);
    return lack(probe, remedy, "kernel.perf_event_paranoid is %d", paranoia);
}

static bool samples_own_programs(const struct probe *probe)
{
    if (!try_clock(probe))
        return false;
    error_format(probe->detail, 0, "at up to %d Hz",
                 (int)kernel_setting(probe->kernel, "perf_event_max_sample_rate", 0));
    return true;
}

static bool names_the_kernel(const struct probe *probe)
{
    if (kallsyms_address("_text") || kallsyms_address("_stext"))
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

static bool counts_cycles(const struct probe *probe)
{
    if (catalog_can_count(probe->catalog, &(struct perf_event_attr){.type = PERF_TYPE_HARDWARE}))
        return true;
    vector_each (pmu, &probe->catalog->pmus)
        if (pmu->core)
            return try_clock(probe) &&
                   lack(probe, "have the hypervisor pass the counters through (QEMU: -cpu host,pmu=on)",
                        "the CPU's PMU refuses to count cycles");
    return lack(probe, "use bare metal, or a virtual machine with a PMU (QEMU: -cpu host,pmu=on)",
                "the kernel sees no PMU, so cpu-clock is sampled");
}

static bool records_branches(const struct probe *probe)
{
    CLEANUP(selection_free) selection chosen = {0};
    return training_choose(TRAINING_HARDWARE, probe->catalog, &chosen, &(struct sampling){},
                           &(struct error){0}) ||
           lack(probe, "use bare metal with an Intel CPU, or AMD's Zen 4 or later",
                "the CPU offers none; --pgo makes them in software");
}

static bool follows_branches(const struct probe *probe)
{
    int scope = (int)kernel_setting(probe->kernel, "yama/ptrace_scope", 0);
    if (scope > 2)
        return lack(probe, "set kernel.yama.ptrace_scope=1 in /etc/sysctl.d, and reboot",
                    "ptrace is turned off");
    if (scope == 2 && !probe->is_root)
        return lack(probe, RUN_AS_ROOT ", or: sudo sysctl kernel.yama.ptrace_scope=1",
                    "kernel.yama.ptrace_scope is 2");
    if (scope == 1 && !probe->is_root)
        error_format(probe->detail, 0, "for a command; -p needs root");
    return try_clock(probe);
}

static bool has_tracepoint(const struct probe *probe)
{
    const char *name = probe->check->tracepoint;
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
    int64_t id = tracefs_id(tracefs, name);
    if (id < 0)
        return lack(probe, remedy, "the kernel has no %s", name);
    struct perf_event_attr attr = {PERF_TYPE_TRACEPOINT, sizeof attr, (uint64_t)id,
                                   .sample_type = PERF_SAMPLE_RAW, .disabled = 1};
    AUTO_CLOSE int fd =
        probe->kernel->open_event(&attr, (struct kernel_place){-1, sched_getcpu(), -1, false});
    if (fd >= 0)
        return true;
    return try_clock(probe) && lack(probe, RUN_AS_ROOT ", or: sudo sysctl kernel.perf_event_paranoid=-1",
                                    "%s cannot be opened: %s", name, strerror(-fd));
}

static bool has_uprobes(const struct probe *probe)
{
    vector_each (pmu, &probe->catalog->pmus) {
        if (!text_equal(pmu->name, "uprobe"))
            continue;
        /* The kernel checks our rights before it finds that no file is named. */
        struct perf_event_attr attr = {.size = sizeof attr, .type = pmu->type, .exclude_kernel = 1};
        AUTO_CLOSE int fd = probe->kernel->open_event(&attr, (struct kernel_place){0, -1, -1, false});
        return (fd != -EACCES && fd != -EPERM) ||
               lack(probe, probe->is_root ? "start the container with --cap-add SYS_ADMIN" : RUN_AS_ROOT,
                    "they need CAP_SYS_ADMIN");
    }
    return lack(probe, "boot a kernel built with CONFIG_UPROBE_EVENTS=y", "the kernel has no uprobe PMU");
}

static bool locks_rings(const struct probe *probe)
{
    if (!try_clock(probe))
        return false;
    struct error err;
    CLEANUP(rings_close) struct rings rings = {probe->kernel, &(struct sampling){.clock = CLOCK_MONOTONIC}};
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
    {"your own programs", "record, top, stat, latency span", samples_own_programs, 2},
    {"time in the kernel", "kernel frames in stacks", try_clock, 1},
    {"whole CPUs", "-a, -C, -G", try_clock, 0},
    {"kernel names", "names for kernel frames", names_the_kernel},
    {"locked memory", "room for stack copies", locks_rings, 2},
    {"hardware counters", "-e cycles, IPC in stat", counts_cycles, 2},
    {"branch records (LBR)", "-b, -j, --call-graph lbr", records_branches},
    {"software branch records", "record --pgo", follows_branches, 2},
    {"tracepoints", "-e sched:*, latency wakeup and irq, exact --wall", has_tracepoint, 0,
     "sched:sched_switch", "CONFIG_EVENT_TRACING"},
    {"uprobes", "latency function", has_uprobes},
    {"irqs-off tracepoints", "latency irqsoff", has_tracepoint, 0, "preemptirq:irq_disable",
     "CONFIG_IRQSOFF_TRACER"},
    {"preempt-off tracepoints", "latency preemptoff", has_tracepoint, 0, "preemptirq:preempt_disable",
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
