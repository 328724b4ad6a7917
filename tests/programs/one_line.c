/* usage: one_line ROUNDS. Has two inlined calls on one line, and a whole loop on another. */
#include <stdlib.h>

static volatile unsigned sink;

static unsigned one_in_four(unsigned n)
{
    if (n % 4 == 0)
        sink = 1;
    return n;
}

static unsigned one_in_ten(unsigned n)
{
    if (n % 10 == 0)
        sink = 2;
    return n;
}

__attribute__((noinline)) void two_calls(unsigned n)
{
    sink = one_in_ten(one_in_four(n));
}

__attribute__((noinline)) void looped(unsigned trips)
{
    /* clang-format off */
#pragma nounroll
    for (unsigned i = 0; i < trips; i++) sink = i;
    /* clang-format on */
}

int main(int argc, char **argv)
{
    for (unsigned long round = argc > 1 ? strtoul(argv[1], NULL, 10) : 0; round; round--) {
        two_calls((unsigned)round);
        looped(20);
    }
}
