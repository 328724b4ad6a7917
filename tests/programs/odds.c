/*
 * usage: odds ROUNDS [clock | call]
 * Each round calls every(), and each other function with known odds. With a second argument, it also reads
 * the clock, or makes a system call, every few rounds. Built freestanding, it needs no 32-bit libc.
 */
#define KEPT __attribute__((noinline, used))

static volatile unsigned sink;

#define COUNTED(name)    \
    KEPT void name(void) \
    {                    \
        sink++;          \
    }

COUNTED(every)
COUNTED(in_30)
COUNTED(float_in_10)
COUNTED(table_in_25)
COUNTED(table_in_75)
COUNTED(before_kernel)
COUNTED(after_kernel)

/* It takes most of the time, which must not make it seem more frequent. */
KEPT void slow_in_5(void)
{
#ifdef __aarch64__
    volatile double value = 3; /* a long double is divided by a function, with branches of its own */
#else
    volatile long double value = 3;
#endif
#pragma GCC unroll 40
    for (int i = 0; i < 40; i++)
        value = 7 / value;
}

static unsigned draw(void)
{
    static unsigned state = 1;
    state ^= state << 13;
    state ^= state >> 17;
    state ^= state << 5;
    return state;
}

KEPT void play(int rounds)
{
    static void (*const table[])(void) = {table_in_25, table_in_75, table_in_75, table_in_75};
    while (rounds--) {
        every();
        if (draw() % 100 < 30)
            in_30();
        if (draw() / 4294967296.0 < 0.1)
            float_in_10();
        if (draw() % 100 < 5)
            slow_in_5();
        table[draw() % 4]();
    }
}

#if __STDC_HOSTED__
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct timespec now;
    for (int left = atoi(argv[1]); left > 0; left -= 50) {
        play(50);
        before_kernel();
        if (argc > 2 && strcmp(argv[2], "clock") == 0)
            clock_gettime(CLOCK_MONOTONIC, &now);
        else if (argc > 2)
            getppid();
        after_kernel();
    }
    return 0;
}
#else
void _start(void) // NOLINT(bugprone-reserved-identifier)
{
    play(5000000);
    __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
#endif
