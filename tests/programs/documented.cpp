/* Plays the program in the manual's examples. It runs for $ROUNDS requests of about a millisecond. */
#include <ringside/trace.h>

#include <cstdlib>
#include <cstring>
#include <ctime>

/* LeakSanitizer's check at exit uses ptrace, and fails if `record --pgo` is tracing the program just then. */
extern "C" int __lsan_is_turned_off()
{
    return 1;
}

static volatile unsigned state;

struct Parser {
    __attribute__((noinline)) static void next()
    {
        for (int i = 0; i < 100000; i++)
            state = state * 3 + 1;
    }
};

extern "C" __attribute__((noinline)) void parse()
{
    for (int i = 0; i < 200000; i++)
        state = state % 3 ? state * 5 + 1 : state + 7;
}

static void use_libc()
{
    static char text[1 << 20];
    for (int i = 0; i < 10; i++)
        state += memchr(memset(text, i, sizeof text), -1, state % 2) != nullptr;
}

/* The examples need samples in each step, which a step that is shorter than their period may always miss. */
static void repeat_for_25_ms(void (*step)())
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 40; clock() < end;)
        step();
}

int main()
{
    for (int left = getenv("ROUNDS") ? atoi(getenv("ROUNDS")) : 100; left; left--) {
        RINGSIDE_BEGIN("request");
        void *volatile request = malloc(64);
        parse();
        Parser::next();
        use_libc();
        free(request);
        RINGSIDE_END();
    }
    RINGSIDE_BEGIN("request");
    repeat_for_25_ms(parse);
    repeat_for_25_ms(Parser::next);
    repeat_for_25_ms(use_libc);
    RINGSIDE_END();
}
