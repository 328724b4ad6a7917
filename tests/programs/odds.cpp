// usage: odds ROUNDS. Each marked line runs a known number of times for each round, in code that gcc
// reshapes.
#include <cstdio>
#include <cstdlib>

static volatile unsigned sink;

__attribute__((noipa)) static void store(unsigned n)
{
    sink = n;
}

// clang-format off
#define RELEASE(n) do { if ((n) % 2 == 0) { store(1); if ((n) % 16 == 0) store(2); } } while (0)
// clang-format on

__attribute__((noipa)) static void in_macro(unsigned n)
{
    RELEASE(n);
}

__attribute__((noipa)) static void nested(unsigned rows, unsigned columns)
{
    for (unsigned row = 0; row < rows; row++) // 4
#pragma GCC unroll 1
        for (unsigned column = 0; column < columns; column++) // 18
            sink = column;                                    // 15
}

__attribute__((noipa)) static void switched(unsigned n)
{
    switch (n % 8) {
    case 0:
        store(1); // 0.125
        break;
    case 1:
    case 2:
        sink = 2; // 0.25
        break;
    case 3:
        store(sink + 3); // 0.125
        break;
    case 4:
        sink += 4; // 0.125
        break;
    default:
        sink ^= n; // 0.375
    }
}

__attribute__((noipa)) static void computed(unsigned n, unsigned last)
{
    static void *const labels[] = {&&often, &&often, &&often, &&seldom, &&done};
    goto *labels[n % 4];
often:
    store(5); // 0.75
    goto *labels[last];
seldom:
    sink = 6; // 0.25
    goto *labels[last];
done:
    sink = 7; // 1
}

// gcc would split off all but its first test.
static void guarded(unsigned n)
{
    if (__builtin_expect(n % 32, 1))
        return;
    store(10); // 0.0625
    store(sink + 11);
    store(sink + 12);
    store(sink + 13);
}

// It is too large to be inlined early, and is called once, so it is inlined late.
struct Late {
    explicit Late(unsigned n)
    {
        for (unsigned i = 0; i < n % 4; i++) {
            store(i); // 1.5
            store(sink + 1);
            store(sink + 2);
        }
        if (n % 5 == 0)
            sink = 8; // 0.2
    }
};

int main(int argc, char **argv)
{
    auto twice = [](unsigned n) __attribute__((noinline))
    {
        if (n % 3)
            store(9); // 0.667
        store(n);
    };
    for (unsigned round = argc > 1 ? strtoul(argv[1], nullptr, 10) : 0; round; round--) {
        in_macro(round); // 1
        nested(3, 5);
        switched(round);
        computed(round, 4);
        Late late(round);
        twice(round);
        guarded(round);
        guarded(round + 16);
        if (round == 0xffffffff)
            puts("never"); // 0
    }
    printf("%u\n", sink);
}
