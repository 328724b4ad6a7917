/*
 * usage: relay COUNT. For each byte that it reads, it sorts COUNT numbers a few times and prints the
 * nanoseconds that took. So copies can take turns, and meet the same noise.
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

int main(int argc, char **argv)
{
    size_t count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    uint32_t *numbers = count ? calloc(count, sizeof *numbers) : NULL;
    if (!numbers)
        return 2;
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
    free(numbers);
    return 0;
}
