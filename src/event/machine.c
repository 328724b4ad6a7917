/* The part of kernel.h that reads files. libringside leaves it out, since it allocates. */
#include "event/kernel.h"

#include "base/file.h"
#include "base/text.h"

#include <unistd.h>

int64_t kernel_setting(const struct kernel *kernel, const char *name, int64_t fallback)
{
    AUTO_FREE char *path = memory_format("%s/proc/sys/kernel/%s", kernel->root, name);
    return file_read_number(AT_FDCWD, path, fallback);
}

/* CAP_PERFMON came with Linux 5.8. Levels above 2 are Debian's and Ubuntu's own, and take no notice of it. */
const char *kernel_perf_capability(const struct kernel *kernel)
{
    bool exists = kernel_setting(kernel, "cap_last_cap", KERNEL_CAP_PERFMON) >= KERNEL_CAP_PERFMON;
    return exists && kernel_setting(kernel, "perf_event_paranoid", 2) <= 2 ? "PERFMON" : "SYS_ADMIN";
}

bool kernel_online_cpus(const struct kernel *kernel, int_vector *cpus, struct error *err)
{
    AUTO_FREE char *list = file_read_line(AT_FDCWD, "%s/sys/devices/system/cpu/online", kernel->root);
    if (list)
        return text_to_numbers(list, cpus) ||
               error_set(err, "/sys/devices/system/cpu/online: not a list of CPUs");
    /* Some sandboxes have no /sys. */
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    for (int cpu = 0; cpu < MAX(count, 1); cpu++)
        vector_push(cpus, cpu);
    return true;
}
