// usage: dispatch ROUNDS. Makes indirect calls whose targets have known shares. A mark names a call's
// commonest target.
#include <cstdlib>

volatile unsigned sink;

struct Handler {
    void (*run)(unsigned);
};

extern "C" {

// clang-format off
#define TARGET(name, number) void name(unsigned n) { sink = n + number; }

TARGET(first, 1)
TARGET(second, 2)
TARGET(third, 3)
TARGET(fourth, 4)
// clang-format on

Handler handlers[] = {{first}, {first}, {first}, {second}, {third}, {fourth}};

static inline Handler *handler(unsigned n)
{
    return &handlers[(n + sink * 4) % 4];
}

__attribute__((noinline)) void beside_an_inlined_call(unsigned n)
{
    handler(n)->run(n); // first
}

// Before the calls that run are one that never does, one to a library, and divisions.
__attribute__((noinline)) void in_order(unsigned n)
{
    if (n == 0xffffffff)
        handlers[0].run(n);
    sink = random();
    sink = n % (sink | 1) + n / (sink | 2);
    handlers[3].run(n); // second
    handlers[3 + n % 3].run(n);
    if (n % 2)
        handlers[4].run(n); // third
    sink = 0;
    handlers[5].run(n); // fourth
}

// One call in five goes to `second`.
void uneven(unsigned n)
{
    handlers[n % 5 ? 0 : 3].run(n); // first
    sink = 0;
}
}

int main(int argc, char **argv)
{
    for (unsigned round = argc > 1 ? strtoul(argv[1], nullptr, 10) : 0; round; round--) {
        beside_an_inlined_call(round);
        in_order(round);
        uneven(round);
        if (round % 64 == 0) // so that this is the coldest code
            sink = 1;
    }
}
