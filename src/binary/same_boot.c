#include "binary/same_boot.h"

#include "binary/symbols/kallsyms.h"

#include <fcntl.h>

/* perf's own clock cannot be read, and drifts from CLOCK_MONOTONIC by up to one part in this many. */
#define DRIFT_SHARE 1000

/* Enough for the time of day to have been corrected meanwhile. */
#define SLACK (60 * NS_PER_SECOND)

static uint64_t nanoseconds(int64_t seconds, int64_t part)
{
    return (uint64_t)seconds * NS_PER_SECOND + (uint64_t)part;
}

void same_boot_date_file(struct object_origin *origin, int fd, clockid_t clock)
{
    struct statx status;
    struct timespec wall, own;
    if (clock < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BTIME | STATX_MTIME, &status) != 0 ||
        clock_gettime(CLOCK_REALTIME, &wall) != 0 || clock_gettime(clock, &own) != 0)
        return;
    uint64_t now = nanoseconds(own.tv_sec, own.tv_nsec);
    uint64_t zero = nanoseconds(wall.tv_sec, wall.tv_nsec) - now;
    uint64_t last = nanoseconds(status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec), first = last;
    if (status.stx_mask & STATX_BTIME)
        first = MIN(first, nanoseconds(status.stx_btime.tv_sec, status.stx_btime.tv_nsec));
    if (first < zero)
        return;
    uint64_t slack = SLACK + (clock == CLOCK_MONOTONIC ? now / DRIFT_SHARE : 0);
    origin->writing_began = first - zero - MIN(first - zero, slack);
    origin->writing_ended = last - zero + slack;
}

bool same_boot_is_proven(struct objects *objects)
{
    const struct object_origin *origin = &objects->origin;
    uint64_t sampled_at = objects->first_sample_time;
    if (sampled_at < origin->writing_began || sampled_at >= origin->writing_ended)
        return false;
    WITH_LOCK(&objects->lock);
    if (!objects->kernel_compared) {
        objects->kernel_compared = true;
        objects->kernel_is_in_place =
            kallsyms_has_extent(objects->kernel_reference, objects->kernel_base, objects->kernel_end);
    }
    return objects->kernel_is_in_place;
}
