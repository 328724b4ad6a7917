/* What the programs that are single-stepped share. */
#pragma once

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

static volatile long sink;

APART static long leaf(long rounds)
{
    for (long i = 0; i < rounds; i++)
        sink += i;
    return sink;
}
