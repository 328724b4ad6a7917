/* usage: tangle ROUNDS. A random call graph: each of 256 functions calls two of the others, 10 calls deep. */
#include "each_of_256.h"

#include <stdint.h>
#include <stdlib.h>

typedef uint64_t knot(uint64_t state, unsigned depth);
static knot *const knots[256];

#define KNOT(name)                                                                        \
    __attribute__((noinline)) static uint64_t knot_##name(uint64_t state, unsigned depth) \
    {                                                                                     \
        state = (state ^ state >> 31) * 0x9e3779b97f4a7c15 + 0x##name;                    \
        if (depth)                                                                        \
            state = knots[state >> 56 & (0x##name | 0x0f)](state, depth - 1) + 1;         \
        if (depth && state >> 20 & 1)                                                     \
            state = knots[(0x##name * 5 + (state >> 62)) % 256](state, depth - 1) + 2;    \
        return state;                                                                     \
    }
#define ADDRESS(name) knot_##name,

EACH_OF_256(KNOT)
static knot *const knots[256] = {EACH_OF_256(ADDRESS)};

int main(int argc, char **argv)
{
    uint64_t state = 1;
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 0; round > 0; round--)
        state = knots[state >> 56](state, 10);
    return state == 0;
}
