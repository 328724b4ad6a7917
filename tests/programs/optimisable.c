/* usage: optimisable ROUNDS. Has every kind of call that a profile must describe, and prints a checksum. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))

static unsigned state = 1;
static atomic_uint tally;

static inline unsigned next(void)
{
    state = state * 1103515245 + 12345;
    return state >> 16;
}

NOINLINE unsigned never_called(unsigned n)
{
    return n * next();
}

NOINLINE unsigned rarely(unsigned n)
{
    return n + atomic_fetch_add(&tally, 1);
}

NOINLINE unsigned often(unsigned n)
{
    for (unsigned i = next() % 8; i; i--)
        n = n * 3 + (next() % 4 ? 1 : i);
    return n;
}

NOINLINE unsigned by_tail_call(unsigned n)
{
    return often(n ^ next());
}

NOINLINE unsigned is_even(unsigned depth);

NOINLINE unsigned is_odd(unsigned depth)
{
    return depth ? is_even(depth - 1) * 3 + next() : often(0);
}

NOINLINE unsigned is_even(unsigned depth)
{
    return depth ? is_odd(depth - 1) * 5 + next() : 1;
}

static int compare(const void *a, const void *b)
{
    return (int)often(*(const unsigned *)a % 2) % 2 - (int)(*(const unsigned *)b % 2);
}

unsigned (*volatile handlers[])(unsigned) = {often, often, often, rarely};

NOINLINE unsigned step(unsigned sum)
{
    unsigned few[4] = {next(), next(), next(), next()};
    switch (next() % 6) {
    case 0:
        return sum + handlers[next() % 4](sum);
    case 1:
        return sum + by_tail_call(sum);
    case 2:
        return sum + is_even(next() % 8);
    case 3:
        qsort(few, 4, sizeof *few, compare);
        return sum + few[0];
    case 4:
        return state ? sum + 1 : never_called(sum) + 2;
    default:
        return sum * 7;
    }
}

int main(int argc, char **argv)
{
    unsigned sum = 0;
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 0; round > 0; round--)
        sum = step(sum);
    printf("%u\n", sum);
}
