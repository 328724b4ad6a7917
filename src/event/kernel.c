#include "event/kernel.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_real_event(const struct perf_event_attr *attr, struct kernel_place place)
{
    /* The kernel writes to the attr when it refuses its size. */
    struct perf_event_attr copy = *attr;
    copy.size = abi_attr_size(attr);
    unsigned long flags = PERF_FLAG_FD_CLOEXEC | (place.cgroup ? PERF_FLAG_PID_CGROUP : 0);
    long fd = syscall(SYS_perf_event_open, &copy, place.pid, place.cpu, place.group_fd, flags);
    return fd < 0 ? -errno : (int)fd;
}

const struct kernel kernel_real = {open_real_event, ""};

/* Clears the newest optional feature that is still set. Returns false if none is. */
static bool drop_newest_feature(struct perf_event_attr *attr)
{
    if (attr->read_format & ABI_FORMAT_LOST) /* Linux 6.0 */
        attr->read_format &= ~ABI_FORMAT_LOST;
    else if (abi_has_flag(attr, ABI_FLAG_BUILD_ID)) /* 5.12 */
        abi_set_flag(attr, ABI_FLAG_BUILD_ID, false);
    else if (attr->sample_type & ABI_SAMPLE_WEIGHT_STRUCT) /* 5.12; the plain weight takes its place */
        attr->sample_type ^= ABI_SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_WEIGHT;
    else if (attr->branch_sample_type & ABI_BRANCH_HW_INDEX) /* 5.7 */
        attr->branch_sample_type &= ~ABI_BRANCH_HW_INDEX;
    else if (attr->ksymbol) /* 5.1 */
        attr->ksymbol = 0;
    else if (attr->exclude_guest) /* some PMUs cannot tell a guest from its host */
        attr->exclude_guest = 0;
    else
        return false;
    return true;
}

static bool is_refusal_of_attr(int result)
{
    return result == -EINVAL || result == -E2BIG || result == -EOPNOTSUPP;
}

/* A level that the CPU lacks can fail in any way: AMD hands precise events to another PMU, IBS. */
static int open_most_precise(const struct kernel *kernel, struct perf_event_attr *attr,
                             struct kernel_place place, struct kernel_leeway leeway)
{
    for (struct perf_event_attr level = *attr;; level.precise_ip--) {
        struct perf_event_attr trial = level;
        int result = kernel->open_event(&trial, place);
        if (result == -EINVAL && leeway.other_pmu && trial.precise_ip && trial.exclude_guest) {
            trial.exclude_guest = 0;
            result = kernel->open_event(&trial, place);
        }
        if (result >= 0)
            *attr = trial;
        if (result >= 0 || !leeway.precision || !level.precise_ip)
            return result;
    }
}

int kernel_open_adapting(const struct kernel *kernel, struct perf_event_attr *attr, struct kernel_place place,
                         struct kernel_leeway leeway)
{
    struct perf_event_attr trial = *attr;
    int result;
    while ((result = open_most_precise(kernel, &trial, place, leeway)) < 0) {
        if (result == -EACCES || result == -EPERM) {
            if (leeway.kernel_mode && !trial.exclude_kernel) {
                trial.exclude_kernel = trial.exclude_hv = 1;
            } else if ((trial.sample_type & PERF_SAMPLE_CALLCHAIN) && !trial.exclude_callchain_kernel) {
                trial.exclude_callchain_kernel = 1;
            } else {
                return result;
            }
        } else if ((result == -ENOENT || result == -EINVAL) && leeway.extended_type &&
                   abi_has_extended_type(&trial)) {
            trial.config = (uint32_t)trial.config;
        } else if (!is_refusal_of_attr(result) || !drop_newest_feature(&trial)) {
            return result;
        }
    }
    *attr = trial;
    return result;
}
