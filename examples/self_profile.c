/*
 * 64 threads profile themselves from a signal handler, with no privileges. Each spends 75% of its CPU time in
 * parse() and 25% in render(), and then sleeps for 100 ms; the samples and the switch records find that out.
 *
 *     cc -O2 -pthread self_profile.c $(pkg-config --cflags --libs ringside) -o self_profile
 */
#include <ringside/sampler.h>

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define THREADS 64

/* The linker gives each section's bounds, which spares this example a symbol table. */
#define IN_SECTION(name) __attribute__((noinline, section(#name)))
extern const char parse_start[] __asm__("__start_parse_code"), parse_end[] __asm__("__stop_parse_code");
extern const char render_start[] __asm__("__start_render_code"), render_end[] __asm__("__stop_render_code");

static __thread struct ringside_sampler *sampler;
static atomic_ullong in_parse, in_render, blocked, preempted, cpu_time, slept, lost;
static pthread_barrier_t all_ready, all_computed;

__attribute__((always_inline)) static inline void churn(long rounds)
{
    for (uint64_t state = 1; rounds--;) {
        state = (state ^ state >> 29) * 0x9e3779b97f4a7c15;
        __asm__ volatile("" : "+r"(state));
    }
}

IN_SECTION(parse_code) static void parse(void)
{
    churn(1500000);
}

IN_SECTION(render_code) static void render(void)
{
    churn(500000);
}

static void take_records(int signal)
{
    (void)signal;
    for (const struct ringside_record *record; (record = ringside_sampler_next(sampler));) {
        in_parse += record->ip >= (uintptr_t)parse_start && record->ip < (uintptr_t)parse_end;
        in_render += record->ip >= (uintptr_t)render_start && record->ip < (uintptr_t)render_end;
    }
}

/* Sampling pauses for a barrier, so that waiting there is not counted as blocked. */
static void wait_for_others(pthread_barrier_t *barrier)
{
    ringside_sampler_stop(sampler);
    pthread_barrier_wait(barrier);
    ringside_sampler_start(sampler);
}

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void *work(void *unused)
{
    struct ringside_sampler_options options = {
        .size = sizeof options, .frequency = 4000, .signal = SIGPROF, .switches = 1};
    int result = ringside_sampler_open(&sampler, &options);
    if (result < 0) {
        fprintf(stderr, "self_profile: cannot sample: %s\n", strerror(-result));
        _exit(1);
    }
    wait_for_others(&all_ready);
    for (int i = 0; i < 8; i++) {
        parse();
        render();
    }
    /* A thread that wakes stays blocked until it gets a CPU, so sleep when the CPUs are free. */
    wait_for_others(&all_computed);
    uint64_t bedtime = now();
    for (struct timespec rest = {0, 100000000}; nanosleep(&rest, &rest) != 0;)
        continue;
    slept += now() - bedtime;
    ringside_sampler_stop(sampler);

    sigset_t profiling;
    sigemptyset(&profiling);
    sigaddset(&profiling, SIGPROF);
    pthread_sigmask(SIG_BLOCK, &profiling, NULL);
    take_records(0);
    const struct ringside_sampler_totals *totals = ringside_sampler_get_totals(sampler);
    blocked += totals->blocked;
    preempted += totals->preempted;
    lost += totals->lost;
    struct ringside_counter clock;
    if (ringside_sampler_read(sampler, &clock, 1) == 1)
        cpu_time += clock.scaled;
    ringside_sampler_close(sampler);
    return unused;
}

int main(void)
{
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = take_records, .sa_flags = SA_RESTART}, NULL);
    pthread_barrier_init(&all_ready, NULL, THREADS);
    pthread_barrier_init(&all_computed, NULL, THREADS);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            return 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    double samples = (double)(in_parse + in_render), each = THREADS * 1e6;
    printf("parse %.1f%%, render %.1f%%, of %.0f samples; %llu lost\n", 100 * (double)in_parse / samples,
           100 * (double)in_render / samples, samples, (unsigned long long)lost);
    printf("each thread: running %.1f ms, blocked %.1f ms, preempted %.1f ms\n", (double)cpu_time / each,
           (double)blocked / each, (double)preempted / each);
    printf("by its own clock, each slept %.1f ms\n", (double)slept / each);
    return 0;
}
