#include "capture/rights.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <linux/capability.h>
#include <unistd.h>

struct right rights_needed(const struct target *target, const selection *chosen, bool only_counts)
{
    bool traces = false, in_kernel = false, outside_cores = false;
    vector_each (choice, chosen) {
        traces |= choice->attr.type == PERF_TYPE_TRACEPOINT;
        in_kernel |= choice->chose_modes && !choice->attr.exclude_kernel;
        outside_cores |= choice->pmu && !choice->pmu->core;
    }
    if (traces && !only_counts)
        return (struct right){"tracepoints need", PARANOIA_TRACEPOINTS};
    if (target->whole_cpus || outside_cores)
        return (struct right){"whole CPUs and cgroups need", PARANOIA_WHOLE_CPUS};
    if (in_kernel)
        return (struct right){only_counts ? "counts in the kernel need" : "samples in the kernel need",
                              PARANOIA_KERNEL};
    return (struct right){only_counts ? "counting needs" : "recording needs", PARANOIA_OWN_PROGRAMS};
}

/* Capabilities that were gained in one count for nothing with perf events. */
static bool is_in_user_namespace(const struct kernel *kernel)
{
    AUTO_FREE char *map = file_read_line(AT_FDCWD, "%s/proc/self/uid_map", kernel->root);
    return map && !strstr(map, " 4294967295");
}

static uint64_t effective_capabilities(const struct kernel *kernel)
{
    static const char label[] = "\nCapEff:";
    AUTO_FREE char *path = memory_format("%s/proc/self/status", kernel->root);
    AUTO_BUFFER struct buffer status = {0};
    file_read(AT_FDCWD, path, &status);
    const char *line = strstr(buffer_terminate(&status), label);
    return line && !is_in_user_namespace(kernel) ? strtoull(line + strlen(label), NULL, 16) : 0;
}

static int paranoia_of(const struct kernel *kernel)
{
    return (int)kernel_setting(kernel, "perf_event_paranoid", PARANOIA_OWN_PROGRAMS);
}

bool rights_are_lacking(const struct kernel *kernel, enum paranoia needed)
{
    uint64_t enough = UINT64_C(1) << CAP_SYS_ADMIN;
    if (text_equal(kernel_perf_capability(kernel), "PERFMON"))
        enough |= UINT64_C(1) << KERNEL_CAP_PERFMON;
    return paranoia_of(kernel) > needed && !(effective_capabilities(kernel) & enough);
}

char *rights_remedy(const struct kernel *kernel, enum paranoia needed)
{
    const char *capability = kernel_perf_capability(kernel);
    if (!rights_are_lacking(kernel, needed))
        return memory_format("start the container with --cap-add %s, or allow perf_event_open in the "
                             "security policy",
                             capability);
    if (is_in_user_namespace(kernel))
        return memory_format("outside this user namespace: sudo sysctl kernel.perf_event_paranoid=%d",
                             needed);
    if (geteuid() == 0)
        return memory_format("start the container with --cap-add %s, or on the host: sudo sysctl "
                             "kernel.perf_event_paranoid=%d",
                             capability, needed);
    return memory_format("run ringside with sudo, or: sudo sysctl kernel.perf_event_paranoid=%d", needed);
}

bool rights_explain_refusal(const struct kernel *kernel, struct right needed, struct error *err)
{
    bool lacks = rights_are_lacking(kernel, needed.paranoia);
    if (lacks && geteuid() != 0 && !is_in_user_namespace(kernel)) {
        (void)error_set(err, "%s root, CAP_%s, or `sudo sysctl kernel.perf_event_paranoid=%d` (it is %d)",
                        needed.subject, kernel_perf_capability(kernel), needed.paranoia, paranoia_of(kernel));
        err->code = EACCES;
        return false;
    }
    if (lacks)
        (void)error_set(err, "%s the host's CAP_%s while kernel.perf_event_paranoid is %d", needed.subject,
                        kernel_perf_capability(kernel), paranoia_of(kernel));
    else
        (void)error_set(err, "perf_event_open is not permitted; a container's seccomp profile or a security "
                             "module may forbid it");
    AUTO_FREE char *remedy = rights_remedy(kernel, needed.paranoia);
    return error_hint(err, "%s", remedy);
}

bool rights_check_any(const struct kernel *kernel, const char *subject, struct error *err)
{
    struct perf_event_attr dummy = {PERF_TYPE_SOFTWARE, sizeof dummy, PERF_COUNT_SW_DUMMY, .disabled = 1,
                                    .exclude_kernel = 1};
    AUTO_CLOSE int fd = kernel->open_event(&dummy, (struct kernel_place){0, -1, -1});
    return (fd != -EACCES && fd != -EPERM) ||
           rights_explain_refusal(kernel, (struct right){subject, PARANOIA_OWN_PROGRAMS}, err);
}
