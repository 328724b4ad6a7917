#include "capture/kernel_features.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/symbols/kallsyms.h"
#include "capture/rings.h"
#include "capture/soft_lbr/training.h"
#include "catalog/tracefs.h"

#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* What unwinding at 4,000 Hz needs so as to lose nothing. */
#define AMPLE_RING (4 * MIB)

#define RUN_AS_ROOT "run ringside with sudo"

struct examination {
    const struct kernel *kernel;
    struct catalog catalog;
    int paranoia;
    bool is_root;
};

/* Returns false, so that a check can end with it. */
PRINTF_LIKE(3) static bool lack(struct kernel_feature *feature, const char *remedy, const char *format, ...)
{
    char why[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    feature->detail = memory_string(why);
    feature->remedy = memory_string(remedy);
    return false;
}

/* `needed` is the highest perf_event_paranoid that allows it. */
static bool try_clock(const struct examination *exam, struct kernel_feature *feature, int needed)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_CPU_CLOCK,
                                   .disabled = 1,
                                   .exclude_kernel = needed != 1};
    struct kernel_place place = {needed ? 0 : -1, needed ? -1 : sched_getcpu(), -1, false};
    AUTO_CLOSE int fd = exam->kernel->open_event(&attr, place);
    if (fd >= 0)
        return true;
    if (fd == -ENOSYS)
        return lack(feature, "boot a kernel built with CONFIG_PERF_EVENTS=y",
                    "the kernel has no perf_event_open");
    if (exam->is_root || exam->paranoia <= needed)
        return lack(feature, "start the container with --cap-add PERFMON, or allow it in the security policy",
                    "perf_event_open is refused: %s", strerror(-fd));
    AUTO_FREE char *remedy =
        memory_format(RUN_AS_ROOT ", or: sudo sysctl kernel.perf_event_paranoid=%d", needed);
    return lack(feature, remedy, "kernel.perf_event_paranoid is %d", exam->paranoia);
}

static bool samples_own_programs(struct examination *exam, struct kernel_feature *feature)
{
    if (!try_clock(exam, feature, 2))
        return false;
    feature->detail =
        memory_format("at up to %d Hz", (int)kernel_setting(exam->kernel, "perf_event_max_sample_rate", 0));
    return true;
}

static bool samples_the_kernel(struct examination *exam, struct kernel_feature *feature)
{
    return try_clock(exam, feature, 1);
}

static bool samples_whole_cpus(struct examination *exam, struct kernel_feature *feature)
{
    return try_clock(exam, feature, 0);
}

static bool names_the_kernel(struct examination *exam, struct kernel_feature *feature)
{
    if (kallsyms_address("_text") || kallsyms_address("_stext"))
        return true;
    if (access("/proc/kallsyms", R_OK) != 0)
        return lack(feature, "boot a kernel built with CONFIG_KALLSYMS=y", "there is no /proc/kallsyms");
    const char *remedy = RUN_AS_ROOT ", or: sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1";
    if (kernel_setting(exam->kernel, "kptr_restrict", 0) > 1)
        remedy = "sudo sysctl kernel.kptr_restrict=1, and " RUN_AS_ROOT;
    else if (exam->is_root)
        remedy = "start the container with --cap-add SYSLOG";
    return lack(feature, remedy, "/proc/kallsyms hides its addresses");
}

static bool has_core_pmu(const struct examination *exam)
{
    vector_each (pmu, &exam->catalog.pmus)
        if (pmu->core)
            return true;
    return false;
}

static bool counts_cycles(struct examination *exam, struct kernel_feature *feature)
{
    if (catalog_can_count(&exam->catalog, &(struct perf_event_attr){.type = PERF_TYPE_HARDWARE}))
        return true;
    if (has_core_pmu(exam))
        return try_clock(exam, feature, 2) &&
               lack(feature, "have the hypervisor pass the counters through (QEMU: -cpu host,pmu=on)",
                    "the CPU's PMU refuses to count cycles");
    return lack(feature, "use bare metal, or a virtual machine with a PMU (QEMU: -cpu host,pmu=on)",
                "the kernel sees no PMU, so cpu-clock is sampled");
}

static bool records_branches(struct examination *exam, struct kernel_feature *feature)
{
    selection chosen = {0};
    struct error ignored;
    bool found = training_choose(TRAINING_HARDWARE, &exam->catalog, &chosen, &(struct sampling){}, &ignored);
    selection_free(&chosen);
    return found || lack(feature, "use bare metal with an Intel CPU, or AMD's Zen 4 or later",
                         "the CPU offers none; --pgo makes them in software");
}

static bool follows_branches(struct examination *exam, struct kernel_feature *feature)
{
    int scope = (int)kernel_setting(exam->kernel, "yama/ptrace_scope", 0);
    if (scope > 2)
        return lack(feature, "set kernel.yama.ptrace_scope=1 in /etc/sysctl.d, and reboot",
                    "ptrace is turned off");
    if (scope == 2 && !exam->is_root)
        return lack(feature, RUN_AS_ROOT ", or: sudo sysctl kernel.yama.ptrace_scope=1",
                    "kernel.yama.ptrace_scope is 2");
    if (scope == 1 && !exam->is_root)
        feature->detail = memory_string("for a command; -p needs root");
    return try_clock(exam, feature, 2);
}

static bool has_tracepoint(struct examination *exam, struct kernel_feature *feature, const char *name,
                           const char *option)
{
    struct error err;
    int tracefs = catalog_tracefs(&exam->catalog, &err);
    if (tracefs < 0)
        return lack(feature,
                    !exam->is_root ? RUN_AS_ROOT
                    : err.code == EACCES
                        ? "start the container with -v /sys/kernel/tracing:/sys/kernel/tracing"
                        : "boot a kernel built with CONFIG_FTRACE=y",
                    "%s", err.code == EACCES ? "tracefs can be neither read nor mounted" : err.message);
    AUTO_FREE char *remedy = memory_format("boot a kernel built with %s", option);
    int64_t id = tracefs_id(tracefs, name);
    if (id < 0)
        return lack(feature, remedy, "the kernel has no %s", name);
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_TRACEPOINT,
                                   .config = (uint64_t)id,
                                   .sample_type = PERF_SAMPLE_RAW,
                                   .disabled = 1};
    AUTO_CLOSE int fd = exam->kernel->open_event(&attr, (struct kernel_place){-1, sched_getcpu(), -1, false});
    return fd >= 0 || (try_clock(exam, feature, 0) &&
                       lack(feature, RUN_AS_ROOT ", or: sudo sysctl kernel.perf_event_paranoid=-1",
                            "%s cannot be opened: %s", name, strerror(-fd)));
}

static bool traces_the_scheduler(struct examination *exam, struct kernel_feature *feature)
{
    return has_tracepoint(exam, feature, "sched:sched_switch", "CONFIG_EVENT_TRACING=y");
}

static bool traces_irqs_off(struct examination *exam, struct kernel_feature *feature)
{
    return has_tracepoint(exam, feature, "preemptirq:irq_disable", "CONFIG_IRQSOFF_TRACER=y");
}

static bool traces_preemption_off(struct examination *exam, struct kernel_feature *feature)
{
    return has_tracepoint(exam, feature, "preemptirq:preempt_disable", "CONFIG_PREEMPT_TRACER=y");
}

static bool event_fds_functions(struct examination *exam, struct kernel_feature *feature)
{
    vector_each (pmu, &exam->catalog.pmus) {
        if (!text_equal(pmu->name, "uprobe"))
            continue;
        /* The kernel checks our rights before it finds that no file is named. */
        struct perf_event_attr attr = {.size = sizeof attr, .type = pmu->type, .exclude_kernel = 1};
        AUTO_CLOSE int fd = exam->kernel->open_event(&attr, (struct kernel_place){0, -1, -1, false});
        return (fd != -EACCES && fd != -EPERM) ||
               lack(feature, exam->is_root ? "start the container with --cap-add SYS_ADMIN" : RUN_AS_ROOT,
                    "they need CAP_SYS_ADMIN");
    }
    return lack(feature, "boot a kernel built with CONFIG_UPROBE_EVENTS=y", "the kernel has no uprobe PMU");
}

static bool locks_rings(struct examination *exam, struct kernel_feature *feature)
{
    if (!try_clock(exam, feature, 2))
        return false;
    struct error err;
    struct rings rings = {0};
    int_vector cpus = {0};
    struct sampling sampling = {.clock = CLOCK_MONOTONIC};
    bool opened =
        kernel_online_cpus(exam->kernel, &cpus, &err) &&
        rings_open(&rings, &(struct rings_request){exam->kernel, &sampling, &cpus, &cpus, AMPLE_RING}, &err);
    size_t size = rings.sample_size, wanted = 2 * AMPLE_RING * cpus.count;
    rings_close(&rings);
    vector_free(&cpus);
    if (opened && size == AMPLE_RING) {
        feature->detail = memory_format("rings of %zu MiB fit", size / MIB);
        return true;
    }
    AUTO_FREE char *remedy = memory_format("ulimit -l %zu, or: sudo sysctl kernel.perf_event_mlock_kb=%zu",
                                           wanted / KIB, 2 * AMPLE_RING / KIB);
    return opened ? lack(feature, remedy, "only rings of %zu KiB fit, so high rates may lose samples",
                         size / KIB)
                  : lack(feature, remedy, "%s", err.message);
}

static const struct {
    const char *name, *use;
    bool (*check)(struct examination *exam, struct kernel_feature *feature);
} checks[] = {
    {"your own programs", "record, top, stat, latency span", samples_own_programs},
    {"time in the kernel", "kernel frames in stacks", samples_the_kernel},
    {"whole CPUs", "-a, -C, -G", samples_whole_cpus},
    {"kernel names", "names for kernel frames", names_the_kernel},
    {"locked memory", "room for stack copies", locks_rings},
    {"hardware counters", "-e cycles, IPC in stat", counts_cycles},
    {"branch records (LBR)", "-b, -j, --call-graph lbr", records_branches},
    {"software branch records", "record --pgo", follows_branches},
    {"tracepoints", "-e sched:*, latency wakeup and irq, exact --wall", traces_the_scheduler},
    {"uprobes", "latency function", event_fds_functions},
    {"irqs-off tracepoints", "latency irqsoff", traces_irqs_off},
    {"preempt-off tracepoints", "latency preemptoff", traces_preemption_off},
};

void kernel_features_probe(const struct kernel *kernel, kernel_feature_vector *kernel_features)
{
    struct examination exam = {kernel, .paranoia = (int)kernel_setting(kernel, "perf_event_paranoid", 2),
                               .is_root = geteuid() == 0};
    catalog_open(&exam.catalog, kernel);
    for (size_t i = 0; i < countof(checks); i++) {
        struct kernel_feature feature = {checks[i].name, checks[i].use};
        feature.present = checks[i].check(&exam, &feature);
        vector_push(kernel_features, feature);
    }
    catalog_close(&exam.catalog);
}

void kernel_features_free(kernel_feature_vector *kernel_features)
{
    vector_each (feature, kernel_features) {
        free(feature->detail);
        free(feature->remedy);
    }
    vector_free(kernel_features);
}
