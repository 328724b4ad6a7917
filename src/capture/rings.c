#include "capture/rings.h"

#include "base/file.h"

#include <errno.h>
#include <unistd.h>

#define LARGEST_SIDEBAND_RING (4 * MIB)
#define SMALLEST_SIDEBAND_RING (16 * KIB)
#define WANTED_SIDEBAND_RING (2 * MIB)

/* All the rings of a kind take no more than this share of the machine's memory, unless the user asks. */
#define MEMORY_SHARE 64
#define SMALLEST_FITTED_RING (512 * KIB)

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

static bool open_ring(ring_vector *rings, const struct rings_request *request, int cpu, size_t size,
                      size_t watermark, bool backward, struct error *err)
{
    struct perf_event_attr attr = sampling_dummy_attr(request->sampling);
    attr.disabled = attr.watermark = 1;
    attr.write_backward = backward;
    attr.wakeup_watermark = (uint32_t)watermark;
    int fd = kernel_open_adapting(request->kernel, &attr, (struct kernel_place){0, cpu, -1, false},
                                  (struct kernel_leeway){0});
    if (fd == -EACCES || fd == -EPERM)
        return rings_explain_refusal(request->kernel, "recording needs", 2, err);
    if (fd == -EMFILE || fd == -ENFILE)
        return rings_explain_exhaustion(err);
    if (fd == -ENOSYS)
        return error_set(err, "this kernel was built without perf events (CONFIG_PERF_EVENTS)");
    if (fd == -EINVAL)
        return error_set(err, "the kernel cannot time events with clock %d", request->sampling->clock);
    if (fd < 0)
        return error_system(err, -fd, "cannot open an event on CPU %d", cpu);
    vector_push(rings, (struct cpu_ring){cpu, fd});
    return (backward ? ring_map_overwriting : ring_map)(&vector_last(rings)->ring, fd, size) ||
           error_system(err, errno, "cannot map a ring of %zu KiB", size / KIB);
}

static bool open_all(struct rings *rings, const struct rings_request *request, size_t size,
                     size_t sideband_size, struct error *err)
{
    size_t page = (size_t)getpagesize();
    rings->backward = request->sampling->overwrite;
    rings->sample_size = size = MAX(size, page);
    sideband_size = MAX(MIN(sideband_size, LARGEST_SIDEBAND_RING), MAX(SMALLEST_SIDEBAND_RING, page));
    /* Wake at once for side-band, to catch a short process's files. With -d every malloc can cause some. */
    size_t sideband_watermark = request->sampling->data_addresses ? sideband_size / 8 : 1;
    /* A burst is of the thread that is running now. */
    size_t watermark = request->sampling->burst_share ? 1 : MIN(size / 8, MIB);
    vector_each (cpu, request->all_cpus)
        if (!open_ring(&rings->sideband, request, *cpu, sideband_size, sideband_watermark, false, err))
            return false;
    vector_each (cpu, request->sampled_cpus)
        if (!open_ring(&rings->samples, request, *cpu, size,
                       rings->backward ? MIN(size, INT32_MAX) : watermark, rings->backward, err))
            return false;
    return true;
}

size_t rings_fit_memory(size_t size, size_t count)
{
    size_t allowed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize() / MEMORY_SHARE / count;
    while (size > allowed && size > SMALLEST_FITTED_RING)
        size /= 2;
    return size;
}

bool rings_open(struct rings *rings, const struct rings_request *request, struct error *err)
{
    for (size_t size = request->size; size >= (size_t)getpagesize(); size /= 2) {
        const size_t sideband_sizes[] = {rings_fit_memory(WANTED_SIDEBAND_RING, request->all_cpus->count),
                                         size / 4, size / 16};
        for (size_t i = size == request->size ? 0 : 1; i < countof(sideband_sizes); i++) {
            if (open_all(rings, request, size, sideband_sizes[i], err))
                return true;
            rings_close(rings);
            if (err->code != EPERM && err->code != ENOMEM)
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

bool rings_open_set(ring_vector *rings, const struct rings_request *request, size_t size, struct error *err)
{
    vector_each (cpu, request->all_cpus)
        if (!open_ring(rings, request, *cpu, MAX(size, (size_t)getpagesize()), MIN(size / 8, MIB), false,
                       err))
            return false;
    return true;
}

void rings_close_set(ring_vector *rings)
{
    vector_each (ring, rings) {
        ring_unmap(&ring->ring);
        file_close(&ring->fd);
    }
    vector_free(rings);
}

void rings_close(struct rings *rings)
{
    rings_close_set(&rings->samples);
    rings_close_set(&rings->sideband);
}
