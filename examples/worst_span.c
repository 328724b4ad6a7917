/*
 * A program keeps the trace of its slowest request, with no recorder, and prints it at the end.
 *
 *     cc -O2 worst_span.c $(pkg-config --cflags --libs ringside) -o worst_span
 */
#include <ringside/trace.h>

#include <stdio.h>
#include <unistd.h>

static void serve(int request)
{
    RINGSIDE_BEGIN("request");
    RINGSIDE_MARK("number", request);
    if (request == 6174) {
        RINGSIDE_BEGIN("cache miss");
        usleep(900000);
        RINGSIDE_END();
    }
    RINGSIDE_END();
}

int main(void)
{
    int result = ringside_trace_start(NULL);
    for (int request = 0; result == 0 && request < 10000; request++) {
        uint64_t start = ringside_trace_ticks();
        serve(request);
        ringside_trace_keep_worst(RINGSIDE_THIS_LANE, start);
    }
    if (result == 0)
        result = ringside_trace_print(STDOUT_FILENO);
    if (result < 0)
        fprintf(stderr, "worst_span: %s\n", strerror(-result));
    return result < 0;
}
