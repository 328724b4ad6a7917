// Calls that are hard to pair, for `ringside latency function`. Each part runs a known number of times.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <thread>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

#define KEPT __attribute__((noipa))
#define NAP_US 20000

static volatile int sink;
static std::jmp_buf escape;

// 6 calls, of which only the outermost sleeps.
KEPT int recursive(int depth)
{
    if (depth == 5)
        usleep(NAP_US);
    int below = depth ? recursive(depth - 1) : 0;
    sink = below;
    return sink + 1;
}

// 4 threads make 50 calls each.
KEPT void shared()
{
    usleep(100);
    sink = 1;
}

// 10 calls: 5 return, 3 throw, 2 jump out. The naps between them must not count.
KEPT void fickle(int way)
{
    if (way >= 8)
        std::longjmp(escape, 1);
    if (way % 2 && way < 6)
        throw std::runtime_error("no");
    sink = way;
}

__attribute__((cold)) KEPT void rare()
{
    usleep(NAP_US);
}

// 3 calls, one of which returns from the cold part.
KEPT int split(int unusual)
{
    if (__builtin_expect(unusual, 0)) {
        rare();
        sink = 7;
        return sink * 3;
    }
    return 1;
}

// One call each, ending in a jump to a library or through a pointer.
KEPT void to_library()
{
    usleep(NAP_US);
}

KEPT void to_pointer(void (*next)())
{
    next();
}

// One call, whose loop starts at its first instruction.
extern "C" void looping(int count);
#ifdef __aarch64__
#define COUNT_DOWN "subs w0, w0, 1\nb.ne looping\n"
#else
#define COUNT_DOWN "dec %edi\njnz looping\n"
#endif
asm(".text\n.globl looping\n.type looping, @function\nlooping: " COUNT_DOWN
    "ret\n.size looping, . - looping");

static ucontext_t contexts[2];

// 2 calls on one thread that overlap without nesting.
KEPT void yielding(int self)
{
    swapcontext(&contexts[self], &contexts[!self]);
    sink = self;
}

static void coroutine()
{
    yielding(1);
    setcontext(&contexts[0]);
}

namespace shop
{
struct Cart {
    KEPT void add(int)
    {
        sink = 1;
    }
    KEPT void add(const char *)
    {
        sink = 2;
    }
    KEPT void clear()
    {
        sink = 3;
    }
};
struct Shelf {
    KEPT void clear()
    {
        sink = 4;
    }
};
template <typename Item> KEPT void weigh(Item)
{
    sink = sizeof(Item);
}
} // namespace shop

static void be_fickle()
{
    for (volatile int way = 0; way < 10; way = way + 1) {
        try {
            if (!setjmp(escape))
                fickle(way);
        } catch (const std::exception &) {
            usleep(NAP_US);
        }
    }
}

static void interleave()
{
    static char stack[1 << 16];
    getcontext(&contexts[1]);
    contexts[1].uc_stack = {stack, 0, sizeof stack};
    makecontext(&contexts[1], coroutine, 0);
    yielding(0);
    swapcontext(&contexts[0], &contexts[1]);
}

int main()
{
    recursive(5);
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++)
        threads.emplace_back([] {
            for (int call = 0; call < 50; call++)
                shared();
        });
    for (auto &thread : threads)
        thread.join();
    be_fickle();
    sink = split(0) + split(1) + split(0);
    to_library();
    to_pointer(rare);
    looping(5);
    interleave();
    shop::Cart cart;
    cart.add(1);
    cart.add("tea");
    cart.add("rye");
    cart.clear();
    shop::Shelf().clear();
    shop::weigh('a');
    shop::weigh(1.5);
    return std::puts("done") < 0;
}
