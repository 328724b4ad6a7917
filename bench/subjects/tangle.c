/* usage: tangle ROUNDS. A random call graph: each of 256 functions calls two of the others, 10 calls deep. */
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

/* clang-format off */
#define ROW(each, high) \
    each(high##0) each(high##1) each(high##2) each(high##3) each(high##4) each(high##5) each(high##6) each(high##7) \
    each(high##8) each(high##9) each(high##a) each(high##b) each(high##c) each(high##d) each(high##e) each(high##f)
#define ALL(each) \
    ROW(each, 0) ROW(each, 1) ROW(each, 2) ROW(each, 3) ROW(each, 4) ROW(each, 5) ROW(each, 6) ROW(each, 7) \
    ROW(each, 8) ROW(each, 9) ROW(each, a) ROW(each, b) ROW(each, c) ROW(each, d) ROW(each, e) ROW(each, f)

ALL(KNOT)
static knot *const knots[256] = {ALL(ADDRESS)};
/* clang-format on */

int main(int argc, char **argv)
{
    uint64_t state = 1;
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 0; round > 0; round--)
        state = knots[state >> 56](state, 10);
    return state == 0;
}
