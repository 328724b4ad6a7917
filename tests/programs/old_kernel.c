/* Preloaded, this makes perf_event_open refuse PERF_FORMAT_LOST, as it does before Linux 6.0. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#define FORMAT_LOST (1 << 4)

long syscall(long number, long a, long b, long c, long d, long e, long f);

long syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_perf_event_open && (((struct perf_event_attr *)a)->read_format & FORMAT_LOST)) {
        errno = EINVAL;
        return -1;
    }
    return ((long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
}
