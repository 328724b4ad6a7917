/*
 * usage: events KIND THREADS. Prints the nanoseconds that one event takes, on the slowest of the threads,
 * each pinned to a CPU. KIND is timestamp, off, mark or span; or lttng, when built with -DWITH_LTTNG.
 */
#include <ringside/trace.h>

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "events_provider.h"
#else
#define lttng_ust_tracepoint(...) abort()
#endif

#define EVENTS 1000000
#define ROUNDS 9
#define MOST_THREADS 64

static const char *kind;
static pthread_barrier_t together;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

#ifdef __x86_64__
#define timestamp() __builtin_ia32_rdtsc()
#else
#define timestamp() now()
#endif

static void write_events(void)
{
    if (strcmp(kind, "timestamp") == 0) {
        for (long i = 0; i < EVENTS; i++)
            __asm__ volatile("" : : "r"(timestamp()));
    } else if (strcmp(kind, "lttng") == 0) {
        for (long i = 0; i < EVENTS; i++)
            lttng_ust_tracepoint(bench, request, i);
    } else if (strcmp(kind, "span") == 0) {
        for (long i = 0; i < EVENTS / 2; i++) {
            RINGSIDE_BEGIN("request");
            RINGSIDE_END();
        }
    } else {
        for (long i = 0; i < EVENTS; i++)
            RINGSIDE_MARK("request", i);
    }
}

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void *measure(void *median)
{
    double costs[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&together);
        uint64_t start = now();
        write_events();
        costs[round] = (double)(now() - start) / EVENTS;
    }
    qsort(costs, ROUNDS, sizeof *costs, compare);
    *(double *)median = costs[ROUNDS / 2];
    return NULL;
}

int main(int argc, char **argv)
{
    unsigned count = argc == 3 ? (unsigned)strtoul(argv[2], NULL, 10) : 0;
    cpu_set_t allowed, one;
    if (!count || count > MOST_THREADS || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return 2;
    kind = argv[1];
    int traces = strcmp(kind, "mark") == 0 || strcmp(kind, "span") == 0;
    if (traces && ringside_trace_start(NULL) < 0)
        return 1;
    pthread_barrier_init(&together, NULL, count);
    pthread_t threads[MOST_THREADS];
    double medians[MOST_THREADS];
    for (unsigned i = 0, cpu = 0; i < count; i++, cpu++) {
        while (!CPU_ISSET(cpu %= CPU_SETSIZE, &allowed))
            cpu++;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        pthread_attr_t pinned;
        pthread_attr_init(&pinned);
        pthread_attr_setaffinity_np(&pinned, sizeof one, &one);
        pthread_create(&threads[i], &pinned, measure, &medians[i]);
    }
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    qsort(medians, count, sizeof *medians, compare);
    printf("%.3f\n", medians[count - 1]);

    /* An event that was not written would be cheap indeed. */
    struct ringside_trace_stats stats = {.size = sizeof stats};
    ringside_trace_get_stats(&stats);
#ifdef WITH_LTTNG
    if (!lttng_ust_tracepoint_enabled(bench, request))
        return 1;
#endif
    return stats.written != (traces ? (uint64_t)count * ROUNDS * EVENTS : 0);
}
