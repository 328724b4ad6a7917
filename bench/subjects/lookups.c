/* Calls a function that does nothing so many times, and prints the nanoseconds that a call took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

__attribute__((noinline)) long look_up(const char *key, long size)
{
    __asm__ volatile("" : : "r"(key), "r"(size) : "memory");
    return size;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int argc, char **argv)
{
    long calls = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    double start = now();
    for (long i = 0; i < calls; i++)
        look_up(argv[0], i);
    printf("%.0f ns\n", (now() - start) / (double)calls);
    return 0;
}
