/* A library for host.c, whose local function touch() takes a page fault. */
#include "spin.h"

void enter(double unused);

static volatile char untouched[1 << 20];

KEPT static void touch(void)
{
    untouched[sizeof untouched / 2] = 1;
}

KEPT void enter(double unused)
{
    (void)unused;
    touch();
}
