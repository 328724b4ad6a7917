/*
 * usage: events KIND [threads|processes]. Prints the nanoseconds of CPU time that one event takes, and then
 * those of a bare timestamp, measured by turns. With a second word, two CPUs do so at once, and it prints the
 * slower. KIND is off, short, long, built, span or first; or lttng, when built with -DWITH_LTTNG.
 */
#include <ringside/trace.h>

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "events_provider.h"
#else
#define lttng_ust_tracepoint(...) abort()
#endif

#define ROUNDS 5
#define NAMES 8

struct cost {
    double event, timestamp;
};

static struct {
    pthread_barrier_t together;
    struct cost costs[2];
} * shared;

static const char *kind;
static long events = 1000000;
static int rounds = ROUNDS;
static char built_names[NAMES][64];

static int is(const char *name)
{
    return strcmp(kind, name) == 0;
}

static uint64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

#ifdef __x86_64__
#define timestamp() __builtin_ia32_rdtsc()
#else
#define timestamp() now(CLOCK_MONOTONIC)
#endif

static void read_timestamps(long count)
{
    for (long i = 0; i < count; i++)
        __asm__ volatile("" : : "r"(timestamp()));
}

static void write_events(long count)
{
    if (is("lttng")) {
        for (long i = 0; i < count; i++)
            lttng_ust_tracepoint(bench, request, i);
    } else if (is("span")) {
        for (long i = 0; i < count / 2; i++) {
            RINGSIDE_BEGIN("request");
            RINGSIDE_END();
        }
    } else if (is("long")) {
        for (long i = 0; i < count; i++)
            RINGSIDE_MARK("storage.compaction.bytes_written_total", i);
    } else if (is("built")) {
        for (long i = 0; i < count; i++)
            RINGSIDE_MARK(built_names[i % NAMES], i);
    } else {
        for (long i = 0; i < count; i++)
            RINGSIDE_MARK("request", i);
    }
}

static double time_each(void (*run)(long count))
{
    pthread_barrier_wait(&shared->together);
    uint64_t start = now(CLOCK_THREAD_CPUTIME_ID);
    run(events);
    return (double)(now(CLOCK_THREAD_CPUTIME_ID) - start) / (double)events;
}

static int compare(const void *left, const void *right)
{
    double a = ((const struct cost *)left)->event, b = ((const struct cost *)right)->event;
    return (a > b) - (a < b);
}

static void pin_to_nth_cpu(long nth)
{
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&one);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && nth-- == 0)
            CPU_SET(cpu, &one);
    if (sched_setaffinity(0, sizeof one, &one) != 0)
        exit(2);
}

static void *measure(void *result)
{
    struct cost costs[ROUNDS], *median = result;
    pin_to_nth_cpu(median - shared->costs);
    for (int round = 0; round < rounds; round++) {
        costs[round].timestamp = time_each(read_timestamps);
        costs[round].event = time_each(write_events);
    }
    qsort(costs, (size_t)rounds, sizeof *costs, compare);
    *median = costs[rounds / 2];
    return NULL;
}

static void share_between(unsigned count)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t options;
    pthread_barrierattr_init(&options);
    pthread_barrierattr_setpshared(&options, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->together, &options, count);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    kind = argv[1];
    int traces = !is("off") && !is("lttng"), has_thread = argc > 2 && strcmp(argv[2], "threads") == 0;
    if (traces && !RINGSIDE_IS_ON() && ringside_trace_start(NULL) < 0)
        return 1;
    /* These fit in a buffer, so all its pages are new. */
    if (is("first")) {
        events = 30000;
        rounds = 1;
    }
    for (int i = 0; i < NAMES; i++)
        snprintf(built_names[i], sizeof *built_names, "GET /api/%.*s/%d", 3 + 2 * i, "customers_and_orders",
                 i);
    share_between(argc > 2 ? 2 : 1);
    pthread_t thread;
    if (has_thread)
        pthread_create(&thread, NULL, measure, &shared->costs[1]);
    else if (argc > 2 && fork() == 0)
        return measure(&shared->costs[1]) != NULL;
    measure(&shared->costs[0]);
    if (has_thread)
        pthread_join(thread, NULL);
    wait(NULL);
    qsort(shared->costs, 2, sizeof *shared->costs, compare);
    printf("%.3f %.3f\n", shared->costs[1].event, shared->costs[1].timestamp);

    /* An event that was not written would be cheap indeed. */
    struct ringside_trace_stats stats = {.size = sizeof stats};
    ringside_trace_get_stats(&stats);
#ifdef WITH_LTTNG
    if (!lttng_ust_tracepoint_enabled(bench, request))
        return 1;
#endif
    return stats.written != (uint64_t)(traces ? (1 + has_thread) * rounds * events : 0);
}
