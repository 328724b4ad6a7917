#include "capture/rings.h"

#include "base/file.h"

#include <errno.h>
#include <unistd.h>

#define MIN_RING (16 * KIB)
#define MAX_SIDEBAND_RING (4 * MIB)
#define WANTED_SIDEBAND_RING (2 * MIB)

/* All the rings of a kind take no more than this share of the machine's memory, unless the user asks. */
#define MEMORY_SHARE 64
#define MIN_FITTED_RING (512 * KIB)

bool rings_explain_refusal(const struct kernel *kernel, const char *what, int needed, struct error *err)
{
    int64_t paranoia = kernel_setting(kernel, "perf_event_paranoid", needed + 1);
    if (paranoia > needed && geteuid() != 0)
        (void)error_set(err, "%s root or CAP_PERFMON, or kernel.perf_event_paranoid at %d or less (it is %d)",
                        what, needed, (int)paranoia);
    else
        (void)error_set(err, "perf_event_open is not permitted; a container's seccomp profile or a security "
                             "module may forbid it");
    err->code = geteuid() != 0 ? EACCES : 0;
    return false;
}

bool rings_explain_exhaustion(struct error *err)
{
    (void)error_set(err, "out of file descriptors; each event takes one for each thread and CPU");
    return error_hint(err, "raise `ulimit -n`, or record fewer CPUs with -C");
}

static bool open_ring(const struct rings *rings, ring_vector *set, int cpu, size_t size, size_t watermark,
                      struct error *err)
{
    struct perf_event_attr attr = sampling_dummy_attr(rings->sampling);
    attr.disabled = attr.watermark = 1;
    attr.write_backward = rings->backward && set == &rings->samples;
    attr.wakeup_watermark = (uint32_t)watermark;
    int fd = kernel_open_adapting(rings->kernel, &attr, (struct kernel_place){0, cpu, -1},
                                  (struct kernel_leeway){0});
    if (fd == -EACCES || fd == -EPERM)
        return rings_explain_refusal(rings->kernel, "recording needs", 2, err);
    if (fd == -EMFILE || fd == -ENFILE)
        return rings_explain_exhaustion(err);
    if (fd == -ENOSYS)
        return error_set(err, "this kernel was built without perf events (CONFIG_PERF_EVENTS)");
    if (fd == -EINVAL)
        return error_set(err, "the kernel cannot time events with clock %d", rings->sampling->clock);
    if (fd < 0)
        return error_system(err, -fd, "cannot open an event on CPU %d", cpu);
    vector_push(set, (struct cpu_ring){cpu, fd});
    size = MAX(size, (size_t)getpagesize());
    return (attr.write_backward ? ring_map_overwriting : ring_map)(&vector_last(set)->ring, fd, size) ||
           error_system(err, errno, "cannot map a ring of %zu KiB", size / KIB);
}

/* Opens all of them, or none. */
static bool open_set(const struct rings *rings, ring_vector *set, const int_vector *cpus, size_t size,
                     size_t watermark, struct error *err)
{
    vector_each (cpu, cpus) {
        if (!open_ring(rings, set, *cpu, size, watermark, err)) {
            rings_close_set(set);
            return false;
        }
    }
    return true;
}

static size_t usual_watermark(size_t size)
{
    return MIN(size / 8, MIB);
}

static bool open_both(struct rings *rings, const int_vector *sampled_cpus, size_t sideband_size,
                      struct error *err)
{
    sideband_size = MAX(MIN(sideband_size, MAX_SIDEBAND_RING), MAX(MIN_RING, (size_t)getpagesize()));
    /* Wake at once for side-band, to catch a short process's files. With -d every malloc can cause some. */
    size_t watermark = rings->sampling->data_addresses ? sideband_size / 8 : 1;
    if (!open_set(rings, &rings->sideband, &rings->online, sideband_size, watermark, err))
        return false;
    watermark = rings->wakes_at_once ? 1 : usual_watermark(rings->sample_size);
    if (rings->backward)
        watermark = MIN(rings->sample_size, INT32_MAX);
    return open_set(rings, &rings->samples, sampled_cpus, rings->sample_size, watermark, err);
}

size_t rings_allowance(size_t count)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize() / MEMORY_SHARE / count;
}

size_t rings_fit_memory(size_t size, size_t count)
{
    while (size > rings_allowance(count) && size > MIN_FITTED_RING)
        size /= 2;
    return size;
}

static bool is_too_large(const struct error *err)
{
    return err->code == EPERM || err->code == ENOMEM;
}

bool rings_open(struct rings *rings, const int_vector *sampled_cpus, size_t wanted, struct error *err)
{
    rings->backward = rings->sampling->overwrite;
    for (size_t size = wanted; size >= (size_t)getpagesize(); size /= 2) {
        const size_t sideband_sizes[] = {rings_fit_memory(WANTED_SIDEBAND_RING, rings->online.count),
                                         size / 4, size / 16};
        rings->sample_size = size;
        for (size_t i = size == wanted ? 0 : 1; i < countof(sideband_sizes); i++) {
            if (open_both(rings, sampled_cpus, sideband_sizes[i], err))
                return true;
            rings_close_set(&rings->sideband);
            if (!is_too_large(err))
                return false;
            rings->lacked_memory = err->code == ENOMEM;
        }
    }
    if (rings->lacked_memory) {
        (void)error_set(err, "cannot map even the smallest rings: out of memory");
        return error_hint(err, "see `ulimit -v`");
    }
    (void)error_set(
        err,
        "cannot lock even the smallest rings in memory; other recorders of yours may hold the allowance");
    return error_hint(err, "try: ulimit -l 8192");
}

bool rings_open_set(const struct rings *rings, ring_vector *set, size_t *size, struct error *err)
{
    for (*size = MAX(*size, MIN_RING);
         !open_set(rings, set, &rings->online, *size, usual_watermark(*size), err); *size /= 2)
        if (!is_too_large(err) || *size <= MIN_RING)
            return false;
    return true;
}

void rings_close_set(ring_vector *set)
{
    vector_each (ring, set) {
        ring_unmap(&ring->ring);
        file_close(&ring->fd);
    }
    vector_free(set);
}

void rings_close(struct rings *rings)
{
    rings_close_set(&rings->samples);
    rings_close_set(&rings->sideband);
    vector_free(&rings->online);
}
