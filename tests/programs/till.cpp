// Functions for built recordings to name. It is never run.
volatile int sink;

namespace shop
{
struct Till {
    static inline __attribute__((always_inline)) void round(int)
    {
        sink = 2;
    }
};

template <typename, typename> __attribute__((noinline)) void total()
{
    Till::round(0);
    sink = 1;
}
} // namespace shop

#define FUNCTION(name, number)                       \
    extern "C" __attribute__((noinline)) void name() \
    {                                                \
        sink = number;                               \
        sink = -(number);                            \
    }

FUNCTION(serve, 3)
FUNCTION(parse, 4)
FUNCTION(render, 5)
FUNCTION(copy, 6)

int main()
{
    shop::total<int, long>();
}
