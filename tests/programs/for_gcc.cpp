// usage: for_gcc ROUNDS. Has a static function with a cold part, a line with two arms, an unrolled loop, a
// loop whose test is copied to its front, and a function that starts with a loop.
#include <cstdio>
#include <cstdlib>

static volatile unsigned sink;

__attribute__((cold, noinline)) static void complain(unsigned n)
{
    printf("%u\n", n);
}

__attribute__((noinline)) static void split(unsigned n)
{
    if (n == 0xffffffff) {
        complain(n);
        abort();
    }
    sink = n;
}

__attribute__((noipa)) static void store(unsigned n)
{
    sink = n;
}

extern "C" __attribute__((noinline)) void arms(unsigned n)
{
    n % 8 ? store(1) : store(sink + 2);
}

extern "C" __attribute__((noinline)) void unrolled(unsigned n)
{
#pragma GCC unroll 4
    for (unsigned i = 0; i < 4; i++)
        sink = n;
}

extern "C" __attribute__((noipa)) void rotated(unsigned trips)
{
    for (unsigned i = 0; i < trips; i++)
        sink = i;
}

int main(int argc, char **argv)
{
    for (unsigned round = argc > 1 ? strtoul(argv[1], nullptr, 10) : 0; round; round--) {
        split(round);
        arms(round);
        unrolled(round);
        rotated(1);
    }
}
