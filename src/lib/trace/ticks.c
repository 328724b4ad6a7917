#include "lib/trace/ticks.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define ANCHOR_TRIES 4

enum layout_clock ticks_best_clock(void)
{
    char name[32] = "";
    /* Before Linux 6.12, arm64 has no such switch. */
    int allowed = PR_TSC_ENABLE;
    prctl(PR_GET_TSC, &allowed);
    if (!ARCH_HAS_COUNTER || allowed != PR_TSC_ENABLE)
        return LAYOUT_CLOCK_MONOTONIC;
    int fd = open("/sys/devices/system/clocksource/clocksource0/current_clocksource", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return LAYOUT_CLOCK_MONOTONIC;
    bool is_counter = read(fd, name, sizeof name - 1) > 0 && strcmp(name, ARCH_CLOCKSOURCE "\n") == 0;
    close(fd);
    return is_counter ? LAYOUT_CLOCK_COUNTER : LAYOUT_CLOCK_MONOTONIC;
}

uint64_t ticks_of_kernel_clock(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* An interrupt can come between the two clocks, so keep the try that took least. */
static struct ticks_anchor take_anchor(const struct ticks_scale *scale)
{
    if (scale->clock == LAYOUT_CLOCK_MONOTONIC && scale->target == CLOCK_MONOTONIC) {
        uint64_t now = ticks_of_kernel_clock(CLOCK_MONOTONIC);
        return (struct ticks_anchor){now, now};
    }
    struct ticks_anchor best = {0};
    uint64_t shortest = UINT64_MAX;
    for (int i = 0; i < ANCHOR_TRIES; i++) {
        uint64_t before = ticks_now(scale->clock), time = ticks_of_kernel_clock(scale->target);
        arch_finish_earlier_instructions();
        uint64_t taken = ticks_now(scale->clock) - before;
        if (taken <= shortest) {
            shortest = taken;
            best = (struct ticks_anchor){before + taken / 2, time};
        }
    }
    return best;
}

void ticks_scale_open(struct ticks_scale *scale, enum layout_clock clock, clockid_t target)
{
    *scale = (struct ticks_scale){clock, target, .slope = 1};
    scale->older = scale->old = scale->latest = take_anchor(scale);
}

void ticks_scale_update(struct ticks_scale *scale)
{
    struct ticks_anchor now = scale->latest = take_anchor(scale);
    /* A suspend can restart the counter, and the time of day can be set back. */
    if (now.ticks < scale->old.ticks || now.time < scale->old.time)
        scale->older = scale->old = now;
    if (now.time - scale->old.time > NS_PER_SECOND) {
        scale->older = scale->old;
        scale->old = now;
    }
    if (scale->clock == LAYOUT_CLOCK_COUNTER && now.ticks > scale->older.ticks)
        scale->slope = (double)(now.time - scale->older.time) / (double)(now.ticks - scale->older.ticks);
}
