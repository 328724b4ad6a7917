/*
 * usage: pinned WORD... A real-time program's use of libringside. It prints what its threads' lanes cost in
 * kB, and the page faults of their later events. The words are "early" or "late" for when it calls
 * mlockall(), "start", "swap" and "close", which closes the library's descriptor.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <ringside/trace.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define THREADS 8

static char **words;
static pthread_barrier_t step;
static atomic_long faults;

static bool asked(const char *word)
{
    char **at = words;
    while (*at && strcmp(*at, word) != 0)
        at++;
    return *at;
}

static long count_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

static void *cycle(void *unused)
{
    RINGSIDE_MARK("first", 0);
    if (asked("swap") && ringside_trace_swap(RINGSIDE_THIS_LANE) != 0)
        abort();
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    long before = count_faults();
    for (int i = 0; i < 1000; i++)
        RINGSIDE_MARK("cycle", i);
    faults += count_faults() - before;
    return unused;
}

static void lock_if(const char *word)
{
    if (asked(word) && mlockall(MCL_CURRENT | MCL_FUTURE) != 0) {
        perror("mlockall");
        exit(1);
    }
}

static long shared_kilobytes(void)
{
    long kilobytes = 0;
    FILE *smaps = fopen("/proc/self/smaps", "r");
    bool is_trace = false;
    for (char line[512]; smaps && fgets(line, sizeof line, smaps);) {
        is_trace |= strstr(line, "ringside-trace") != NULL;
        if (is_trace && strncmp(line, "Rss:", 4) == 0) {
            kilobytes += strtol(line + 4, NULL, 10);
            is_trace = false;
        }
    }
    if (smaps)
        fclose(smaps);
    return kilobytes;
}

int main(int argc, char **argv)
{
    words = argv + (argc > 0);
    for (int fd = 3; asked("close") && fd < 64; fd++)
        close(fd);
    if (asked("start"))
        ringside_trace_start(NULL);
    lock_if("early");
    pthread_t threads[THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    pthread_barrier_init(&step, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], &small, cycle, NULL) != 0)
            return 1;
    pthread_barrier_wait(&step);
    lock_if("late");
    pthread_barrier_wait(&step);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%ld %ld\n", shared_kilobytes() / THREADS, (long)faults);
    return 0;
}
