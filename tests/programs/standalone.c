/* A library that needs no relocation. Its work is inlined into a local function with the name WORK. */
#include "spin.h"

#ifndef WORK
#define WORK work
#endif

void enter(void);

__attribute__((always_inline)) static inline void count(void)
{
    for (volatile int i = 0; i < SPIN_STEP; i++)
        continue;
}

KEPT static void WORK(void)
{
    count();
}

KEPT void enter(void)
{
    WORK();
}
