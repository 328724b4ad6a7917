/*
 * usage: waiter MODE [MILLISECONDS]. Threads that wait in known places.
 *
 * "split" waits 60% on a lock, 25% on a pipe and 15% in short sleeps, and prints the microseconds that each
 * took.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "spin.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROUNDS 5

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t may_lock, has_locked, may_write;
static int ends[2];
static long round_us;

static long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* However busy the machine is, the main thread is then blocked for all of the pause that follows. */
static void await_main_asleep(void)
{
    for (char state = 'R'; state != 'S'; usleep(100)) {
        FILE *stat = fopen("/proc/self/stat", "r");
        if (!stat || fscanf(stat, "%*s %*s %c", &state) != 1)
            abort();
        fclose(stat);
    }
}

static void *hold(void *unused)
{
    pthread_setname_np(pthread_self(), "holder");
    for (int i = 0; i < ROUNDS; i++) {
        sem_wait(&may_lock);
        pthread_mutex_lock(&lock);
        sem_post(&has_locked);
        await_main_asleep();
        usleep((useconds_t)(round_us * 60 / 100));
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void *feed(void *unused)
{
    pthread_setname_np(pthread_self(), "feeder");
    for (int i = 0; i < ROUNDS; i++) {
        sem_wait(&may_write);
        await_main_asleep();
        usleep((useconds_t)(round_us * 25 / 100));
        if (write(ends[1], "", 1) != 1)
            abort();
    }
    return unused;
}

KEPT static void wait_on_lock(void)
{
    sem_post(&may_lock);
    sem_wait(&has_locked);
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}

KEPT static void wait_on_pipe(void)
{
    char byte;
    sem_post(&may_write);
    if (read(ends[0], &byte, 1) != 1)
        abort();
}

KEPT static void wait_in_sleeps(void)
{
    for (long end = now_us() + round_us * 15 / 100; now_us() < end;)
        usleep(100);
}

KEPT static void split(void)
{
    void (*const steps[])(void) = {wait_on_lock, wait_on_pipe, wait_in_sleeps};
    long took[3] = {0};
    pthread_t holder, feeder;
    if (pipe(ends) != 0 || pthread_create(&holder, NULL, hold, NULL) != 0 ||
        pthread_create(&feeder, NULL, feed, NULL) != 0)
        abort();
    for (int i = 0; i < 3 * ROUNDS; i++) {
        took[i % 3] -= now_us();
        steps[i % 3]();
        took[i % 3] += now_us();
    }
    printf("%ld %ld %ld\n", took[0], took[1], took[2]);
}

KEPT static void *compete(void *milliseconds)
{
    spin((double)(long)milliseconds);
    return NULL;
}

/* Two threads share one CPU, so each is preempted for as long as the other runs. */
static void crowd(long milliseconds)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t other;
    pthread_create(&other, NULL, compete, (void *)milliseconds);
    compete((void *)milliseconds);
    pthread_join(other, NULL);
}

KEPT static void *wait_for_ever(void *unused)
{
    while (pause())
        continue;
    return unused;
}

/* Answers each byte of its input, while another thread never wakes. */
KEPT static void wait_for_input(void)
{
    pthread_t other;
    pthread_create(&other, NULL, wait_for_ever, NULL);
    for (char byte = '\n'; write(STDOUT_FILENO, &byte, 1) == 1 && read(STDIN_FILENO, &byte, 1) == 1;)
        continue;
}

static void run_in_kernel(long milliseconds)
{
    static char zeros[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    while (cpu_milliseconds() < (double)milliseconds && read(fd, zeros, sizeof zeros) > 0)
        continue;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "split";
    long milliseconds = argc > 2 ? strtol(argv[2], NULL, 10) : 1000;
    round_us = milliseconds * 1000 / ROUNDS;
    if (strcmp(mode, "crowd") == 0)
        crowd(milliseconds);
    else if (strcmp(mode, "input") == 0)
        wait_for_input();
    else if (strcmp(mode, "kernel") == 0)
        run_in_kernel(milliseconds);
    else
        split();
    return 0;
}
