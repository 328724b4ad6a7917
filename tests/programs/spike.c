/* Works a little all the time, and flat out in spike() for 300 ms. Arguments: its length and the spike's
 * start, in ms. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

static long now_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void spin_until(long end)
{
    while (now_us() < end)
        for (int i = 0; i < 5000; i++)
            sink += i;
}

__attribute__((noinline)) void steady(void)
{
    spin_until(now_us() + 2000);
    usleep(8000);
}

__attribute__((noinline)) void spike(void)
{
    spin_until(now_us() + 300000);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long start = now_us();
    while (now_us() < start + 1000 * atol(argv[2]))
        steady();
    spike();
    while (now_us() < start + 1000 * atol(argv[1]))
        steady();
    return 0;
}
