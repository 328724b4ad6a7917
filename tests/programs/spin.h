/* Burns a known amount of CPU time, nearly all of it in the function that this is inlined into. */
#pragma once

#include <time.h>

/* Keeps a function whole, under its own name, and off any tail call. */
#ifdef __clang__
#define KEPT __attribute__((noinline, disable_tail_calls))
#else
#define KEPT __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

/* Turns of the loop between looks at the clock. A slow machine needs fewer, or it overshoots. */
#ifndef SPIN_STEP
#define SPIN_STEP 200000
#endif

__attribute__((noinline, unused)) static double cpu_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

__attribute__((always_inline)) static inline void spin(double milliseconds)
{
    for (double end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;)
        for (volatile int i = 0; i < SPIN_STEP; i++) /* the hot line */
            continue;
}
