/*
 * usage: relay COUNT [DEPTH]. For each byte that it reads, it sorts COUNT numbers a few times and prints the
 * nanoseconds that took. So copies can take turns, and meet the same noise. It does that DEPTH calls deep.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int compare(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void take_turns(uint32_t *numbers, size_t count)
{
    while (getchar() != EOF) {
        long long start = now();
        uint32_t state = 1;
        for (int pass = 0; pass < 10; pass++) {
            for (size_t i = 0; i < count; i++)
                numbers[i] = state = state * 1664525 + 1013904223;
            qsort(numbers, count, sizeof *numbers, compare);
        }
        printf("%lld\n", now() - start);
        fflush(stdout);
    }
}

__attribute__((noinline)) static void descend(unsigned long depth, uint32_t *numbers, size_t count)
{
    volatile char frame[80];
    frame[0] = 0;
    if (depth)
        descend(depth - 1, numbers, count);
    else
        take_turns(numbers, count);
    frame[1] = frame[0];
}

int main(int argc, char **argv)
{
    size_t count = argc >= 2 ? strtoul(argv[1], NULL, 10) : 0;
    uint32_t *numbers = count ? calloc(count, sizeof *numbers) : NULL;
    if (!numbers)
        return 2;
    descend(argc > 2 ? strtoul(argv[2], NULL, 10) : 0, numbers, count);
    free(numbers);
    return 0;
}
