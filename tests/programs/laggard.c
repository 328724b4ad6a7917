/* Many quick iterations and one slow one, for `ringside latency`. Usage: laggard ITERATIONS [sleep] */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifdef WITH_SPANS
#include <ringside/trace.h>
#else
#define RINGSIDE_BEGIN(name)
#define RINGSIDE_MARK(name, value)
#define RINGSIDE_END()
#endif

#define KEPT __attribute__((noinline))

static volatile int naps;

static uint64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* A macro, so that the samples fall in the function that uses it. */
#define WORK(clock, nanoseconds)                                       \
    for (uint64_t end = now(clock) + (nanoseconds); now(clock) < end;) \
        for (int i = 0; i < (nanoseconds) / 20; i++)                   \
    __asm__ volatile("")

KEPT static void routine(void)
{
    WORK(CLOCK_MONOTONIC, 50000);
}

KEPT static void culprit(void)
{
    WORK(CLOCK_THREAD_CPUTIME_ID, 3000000);
}

KEPT static void doze(void)
{
    usleep(600000);
    naps++;
}

/* An optimising compiler ends this with jumps, not calls. */
KEPT void iteration(void (*odd)(void));
void iteration(void (*odd)(void))
{
    if (!odd)
        routine();
    else if (odd == culprit)
        culprit();
    else
        doze();
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 10000;
    uint64_t planted = 0, planted_at = 0, longest_other = 0;
    for (long i = 0; i < count; i++) {
        uint64_t start = now(CLOCK_MONOTONIC);
        RINGSIDE_BEGIN("iteration");
        RINGSIDE_MARK("number", i);
        iteration(i != count * 7 / 10 ? NULL : argc > 2 ? doze : culprit);
        RINGSIDE_END();
        uint64_t took = now(CLOCK_MONOTONIC) - start;
        if (i == count * 7 / 10) {
            planted = took;
            planted_at = start;
        } else if (took > longest_other) {
            longest_other = took;
        }
    }
    printf("planted %llu, longest other %llu\n", (unsigned long long)planted,
           (unsigned long long)longest_other);
    printf("begun at %llu\n", (unsigned long long)planted_at);
    return 0;
}
