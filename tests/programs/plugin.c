/* A library whose work is done by a local function with the name WORK. */
#include "spin.h"

#ifndef WORK
#define WORK work
#endif

#ifdef PADDING
char padding[PADDING] = {1};
#endif

void enter(double milliseconds);

KEPT static void WORK(double milliseconds)
{
    spin(milliseconds);
}

KEPT void enter(double milliseconds)
{
    WORK(milliseconds);
}
