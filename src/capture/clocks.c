#include "capture/clocks.h"

#include "base/file.h"
#include "event/ring.h"
#include "lib/trace/ticks.h"

#include <sys/mman.h>
#include <unistd.h>

/* Says how the CPU's counter converts to perf's clock. It stays mapped, since a suspend changes that. */
static const struct perf_event_mmap_page *_Atomic conversion;

bool clocks_are_coarse(const struct kernel *kernel)
{
    AUTO_FREE char *name = file_read_line(
        AT_FDCWD, "%s/sys/devices/system/clocksource/clocksource0/current_clocksource", kernel->root);
    return name && strstr(name, "jiffies");
}

uint64_t clocks_timer_resolution(void)
{
    struct timespec resolution = {0};
    clock_getres(CLOCK_MONOTONIC, &resolution);
    return (uint64_t)MAX(resolution.tv_nsec, 1);
}

/* Where the kernel offers no conversion it distrusts the counter, and holds perf's clock to the ticks too. */
static const struct perf_event_mmap_page *map_conversion(const struct kernel *kernel)
{
    struct perf_event_attr dummy = {PERF_TYPE_SOFTWARE, sizeof dummy, PERF_COUNT_SW_DUMMY,
                                    .exclude_kernel = 1};
    AUTO_CLOSE int fd = kernel->open_event(&dummy, (struct kernel_place){0, -1, -1});
    struct perf_event_mmap_page *page = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return NULL;
    if (page->cap_user_time_zero)
        return page;
    munmap(page, (size_t)getpagesize());
    return NULL;
}

clockid_t clocks_choose(const struct kernel *kernel)
{
    if (!ARCH_HAS_COUNTER || !clocks_are_coarse(kernel))
        return CLOCK_MONOTONIC;
    if (!conversion)
        conversion = map_conversion(kernel);
    return conversion ? CLOCKS_PERF : CLOCK_MONOTONIC;
}

uint64_t clocks_now(clockid_t clock)
{
    if (clock != CLOCKS_PERF)
        return ticks_of_kernel_clock(clock);
    const struct perf_event_mmap_page *page = conversion;
    for (;;) {
        uint32_t version = __atomic_load_n(&page->lock, __ATOMIC_ACQUIRE);
        uint64_t zero = page->time_zero, factor = page->time_mult;
        unsigned shift = page->time_shift;
        arch_finish_earlier_instructions();
        uint64_t ticks = arch_counter(), low = ticks & ((UINT64_C(1) << shift) - 1);
        ring_fence();
        if (version % 2 == 0 && version == __atomic_load_n(&page->lock, __ATOMIC_RELAXED))
            return zero + (ticks >> shift) * factor + (low * factor >> shift);
    }
}
