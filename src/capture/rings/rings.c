#include "capture/rings/rings.h"

#include "base/file.h"
#include "capture/hotplug.h"

#include <errno.h>
#include <unistd.h>

#define MIN_RING (16 * KIB)
#define MAX_SIDEBAND_RING (4 * MIB)
#define WANTED_SIDEBAND_RING (2 * MIB)

#define DRAINS_PER_FILL 8

/* A paced ring wakes its reader when it is half full, and the other half must outlast a time slice or two. */
#define MIN_PACED_FILL_TIME (40 * NS_PER_MS)
#define MAX_PACE_MS 16

/* All the rings of a kind take no more than this share of the machine's memory, unless the user asks. */
#define MEMORY_SHARE 64
#define MIN_FITTED_RING (512 * KIB)

/* A spare ring still holds a few of the largest samples. One for a CPU that is not present is kept small. */
#define MIN_SPARE_RING (256 * KIB)
#define MAX_SPARE_RING (32 * MIB)
#define MAX_ABSENT_RING MIB

bool rings_explain_exhaustion(struct error *err)
{
    (void)error_set(err, "out of file descriptors; each event takes one for each thread and CPU");
    return error_hint(err, "raise `ulimit -n`, or record fewer CPUs with -C");
}

/* The time in which stack copies fill a sample ring of that size, or 0 if it depends on the workload. */
static uint64_t fill_time(const struct rings *rings, size_t size)
{
    uint64_t bytes_per_second = 0;
    if (!rings->events)
        return 0;
    vector_each (event, &rings->events->all) {
        struct perf_event_attr attr = (*event)->attr;
        uint64_t rate = sampling_known_rate(&attr);
        if (!rate && attr.sample_period && !event_is_dummy(&attr))
            return 0;
        sampling_fit_stack_copy(&attr, size);
        bytes_per_second += rate * attr.sample_stack_user;
    }
    return bytes_per_second ? (uint64_t)((double)size / (double)bytes_per_second * NS_PER_SECOND) : 0;
}

/*
 * Waking a reader takes the sampled CPU two more interrupts, which cost as much as the copies of a dozen
 * stacks. A timer takes none.
 */
static bool is_paced(const struct rings *rings, size_t size)
{
    return !rings->wakes_at_once && !rings->backward && fill_time(rings, size) >= MIN_PACED_FILL_TIME;
}

int rings_pace(const struct rings *rings, const struct cpu_ring *ring)
{
    if (!is_paced(rings, rings->sample_size))
        return 0;
    uint64_t time = fill_time(rings, rings->sample_size);
    const struct copy_ladder *ladder = &ring->ladder;
    if (ladder->rung > ladder->usual)
        time = time * ladder->sizes[ladder->usual] / ladder->sizes[ladder->rung];
    return (int)MIN(MAX(time / DRAINS_PER_FILL / NS_PER_MS, 1), MAX_PACE_MS);
}

static size_t choose_watermark(const struct rings *rings, const ring_vector *set, size_t size)
{
    /* Wake at once for side-band, to catch a short process's files. With -d every malloc can cause some. */
    if (set == &rings->sideband)
        return rings->sampling->data_addresses ? size / 8 : 1;
    if (set == &rings->samples && rings->backward)
        return MIN(size, INT32_MAX);
    if (set == &rings->samples && rings->wakes_at_once)
        return 1;
    if (set == &rings->samples && is_paced(rings, size))
        return MIN(size / 2, INT32_MAX);
    return MIN(size / DRAINS_PER_FILL, MIB);
}

static void close_ring(struct cpu_ring *ring)
{
    ring_unmap(&ring->ring);
    file_close(&ring->fd);
    id_aliases_free(&ring->aliases);
    backlog_free(&ring->backlog);
}

static bool open_ring(const struct rings *rings, ring_vector *set, int cpu, size_t size, struct error *err)
{
    struct perf_event_attr attr = sampling_dummy_attr(rings->sampling);
    attr.disabled = attr.watermark = 1;
    attr.write_backward = rings->backward && set == &rings->samples;
    attr.wakeup_watermark = (uint32_t)choose_watermark(rings, set, size);
    int fd = kernel_open_adapting(rings->kernel, &attr, (struct kernel_place){0, cpu, -1},
                                  (struct kernel_leeway){0});
    if (fd == -EACCES || fd == -EPERM)
        return rights_explain_refusal(rings->kernel, rings->needed, err);
    if (fd == -EMFILE || fd == -ENFILE)
        return rings_explain_exhaustion(err);
    if (fd == -ENOSYS)
        return error_set(err, "this kernel was built without perf events (CONFIG_PERF_EVENTS)");
    if (fd == -EINVAL)
        return error_set(err, "the kernel cannot time events with clock %d", rings->sampling->clock);
    if (fd < 0)
        return error_system(err, -fd, "cannot open an event on CPU %d", cpu);
    struct ring ring;
    size = MAX(size, (size_t)getpagesize());
    if (!(attr.write_backward ? ring_map_overwriting : ring_map)(&ring, fd, size)) {
        file_close(&fd);
        return error_system(err, errno, "cannot map a ring of %zu KiB", size / KIB);
    }
    vector_push(set, (struct cpu_ring){cpu, fd, ring});
    return true;
}

/* Opens all of them, or none. */
static bool open_set(const struct rings *rings, ring_vector *set, const int_vector *cpus, size_t size,
                     struct error *err)
{
    vector_each (cpu, cpus) {
        if (!open_ring(rings, set, *cpu, size, err)) {
            rings_close_set(set);
            return false;
        }
    }
    return true;
}

static bool open_both(struct rings *rings, const int_vector *sampled_cpus, size_t sideband_size,
                      struct error *err)
{
    sideband_size = MAX(MIN(sideband_size, MAX_SIDEBAND_RING), MAX(MIN_RING, (size_t)getpagesize()));
    return open_set(rings, &rings->sideband, &rings->online, sideband_size, err) &&
           open_set(rings, &rings->samples, sampled_cpus, rings->sample_size, err);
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

bool rings_open_set(struct rings *rings, ring_vector *set, size_t *size, struct error *err)
{
    for (*size = MAX(*size, MIN_RING); !open_set(rings, set, &rings->online, *size, err); *size /= 2)
        if (!is_too_large(err) || *size <= MIN_RING)
            return false;
    vector_push(&rings->other_sets, set);
    return true;
}

static bool add_spare(const struct rings *rings, ring_vector *set, int cpu, size_t most)
{
    for (size_t size = MIN(set->items[0].ring.size, most);; size /= 2) {
        struct error err;
        if (open_ring(rings, set, cpu, size, &err)) {
            vector_last(set)->is_spare = true;
            return true;
        }
        if (!is_too_large(&err) || size <= MIN_SPARE_RING)
            return false;
    }
}

static void remove_spare(ring_vector *set, int cpu)
{
    if (vector_last(set)->cpu == cpu)
        close_ring(&set->items[--set->count]);
}

static void add_spare_cpu(struct rings *rings, int cpu, size_t most, bool with_samples)
{
    bool fits = add_spare(rings, &rings->sideband, cpu, most / 4) &&
                (!with_samples || add_spare(rings, &rings->samples, cpu, most));
    vector_each (set, &rings->other_sets)
        fits = fits && add_spare(rings, *set, cpu, most);
    if (fits)
        return;
    remove_spare(&rings->sideband, cpu);
    remove_spare(&rings->samples, cpu);
    vector_each (set, &rings->other_sets)
        remove_spare(*set, cpu);
}

void rings_add_spares(struct rings *rings, bool with_samples)
{
    AUTO_VECTOR int_vector present = {0}, absent = {0};
    hotplug_spare_cpus(rings->kernel, &rings->online, &present, &absent);
    vector_each (cpu, &present)
        add_spare_cpu(rings, *cpu, rings_fit_memory(MAX_SPARE_RING, present.count), with_samples);
    vector_each (cpu, &absent)
        add_spare_cpu(rings, *cpu, MAX_ABSENT_RING, with_samples);
}

void rings_close_set(ring_vector *set)
{
    vector_each (ring, set)
        close_ring(ring);
    vector_free(set);
}

void rings_close(struct rings *rings)
{
    rings_close_set(&rings->samples);
    rings_close_set(&rings->sideband);
    vector_free(&rings->other_sets);
    vector_free(&rings->online);
}
