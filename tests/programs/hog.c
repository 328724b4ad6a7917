/*
 * A real-time thread wakes a lesser one on its own CPU, and then keeps that CPU for a known time.
 * Usage: hog MILLISECONDS. It prints the delay that the victim saw, in nanoseconds.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SKIPPED 77

static sem_t ready, alarm_clock;
static uint64_t hold, woken_at, ran_at;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void become(const char *name, int priority)
{
    pthread_setname_np(pthread_self(), name);
    if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){priority}) != 0)
        exit(SKIPPED);
}

static void *suffer(void *unused)
{
    become("victim", 10);
    sem_post(&ready);
    sem_wait(&alarm_clock);
    ran_at = now();
    return unused;
}

static void *hog(void *unused)
{
    become("greedy", 50);
    usleep(2000);
    woken_at = now();
    sem_post(&alarm_clock);
    while (now() - woken_at < hold)
        continue;
    return unused;
}

int main(int argc, char **argv)
{
    hold = (argc > 1 ? strtoull(argv[1], NULL, 10) : 50) * 1000000;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    sem_init(&ready, 0, 0);
    sem_init(&alarm_clock, 0, 0);
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, suffer, NULL);
    sem_wait(&ready);
    pthread_create(&threads[1], NULL, hog, NULL);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    printf("delayed %llu\n", (unsigned long long)(ran_at - woken_at));
    return 0;
}
