/*
 * Spans and marks, with no set-up.
 *
 *     cc -O2 -g spans.c $(pkg-config --cflags --libs ringside) -o spans
 *     ringside record -- ./spans
 *     ringside report --sort span,symbol
 *     ringside script -G --span render
 */
#include <ringside/trace.h>

#include <stdio.h>

/* Both phases spend their time here, so only spans can tell them apart. */
__attribute__((noinline)) static uint64_t churn(uint64_t state, long rounds)
{
    while (rounds--)
        state = (state ^ state >> 29) * 0x9e3779b97f4a7c15;
    return state;
}

int main(void)
{
    uint64_t state = 1;
    for (int request = 0; request < 200; request++) {
        RINGSIDE_BEGIN("request");
        RINGSIDE_MARK("number", request);

        RINGSIDE_BEGIN("parse");
        state = churn(state, 1200000);
        RINGSIDE_END();

        RINGSIDE_BEGIN("render");
        state = churn(state, 400000);
        RINGSIDE_END();

        RINGSIDE_END();
    }
    printf("%016llx\n", (unsigned long long)state);
    return 0;
}
