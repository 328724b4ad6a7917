/*
 * usage: flier STEP... Does each in turn, under a recorder that is its parent.
 *
 *   early MS, late MS   spin in that function
 *   jit MS              spin in generated code, which its map file names
 *   pages N             fault on N pages in a row, and print the address of the first
 *   pester MS           from now on, another thread asks for a snapshot that often
 *   ask                 ask for a snapshot, and wait until its file is there
 *   signal              ask for one, and go on
 *   filed               wait until any snapshot's file is there
 *   begin NAME, end     a span
 *   child               the steps up to the next "wait" are a child's
 *   twin                the same, with the pid that the last child had
 *   exec PATH, remove PATH, crash
 */
#include "spin.h"

#include <ringside/trace.h>

#include <glob.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef EARLY
#define EARLY early
#endif

#define PAGE 4096L

static pid_t recorder;

struct countdown {
    double left, since; /* in milliseconds */
};

/* A stall of a virtual machine is CPU time that gives no samples, so a step counts for 2 ms at most. */
static int has_time_left(struct countdown *countdown)
{
    double now = cpu_milliseconds(), step = now - countdown->since;
    countdown->since = now;
    countdown->left -= step < 2 ? step : 2;
    return countdown->left > 0;
}

KEPT static void EARLY(double milliseconds)
{
    for (struct countdown countdown = {milliseconds, cpu_milliseconds()}; has_time_left(&countdown);)
        spin(0.5);
}

KEPT static void late(double milliseconds)
{
    for (struct countdown countdown = {milliseconds, cpu_milliseconds()}; has_time_left(&countdown);)
        spin(0.5);
}

KEPT static void jit(double milliseconds)
{
    /* mov $0x100000, %ecx; 1: dec %ecx; jnz 1b; ret */
    static const unsigned char loop[] = {0xb9, 0, 0, 0x10, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
    static void *code;
    if (!code) {
        code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, loop, sizeof loop);
        char path[64];
        snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "w");
        fprintf(map, "%lx %zx generated\n", (unsigned long)code, sizeof loop);
        fclose(map);
        puts(path);
    }
    for (struct countdown countdown = {milliseconds, cpu_milliseconds()}; has_time_left(&countdown);)
        ((void (*)(void))code)();
}

KEPT static void pages(long count)
{
    char *first =
        mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    madvise(first, count * PAGE, MADV_NOHUGEPAGE);
    printf("%p\n", (void *)first);
    fflush(stdout);
    for (long i = 0; i < count; i++) {
        (void)((volatile char *)first)[i * PAGE];
        if (i % 50 == 0)
            usleep(1000);
    }
}

static void *pester(void *milliseconds)
{
    while (usleep((useconds_t)(long)milliseconds * 1000) == 0 && kill(recorder, SIGUSR2) == 0)
        continue;
    return NULL;
}

static long long latest_snapshot(void)
{
    glob_t found = {0};
    glob("perf.data.2*", 0, NULL, &found);
    long long stamp =
        found.gl_pathc ? strtoll(strrchr(found.gl_pathv[found.gl_pathc - 1], '.') + 1, NULL, 10) : 0;
    globfree(&found);
    return stamp;
}

static void await_snapshot_after(long long stamp)
{
    while (latest_snapshot() <= stamp)
        usleep(10000);
}

static void ask(void)
{
    long long before = latest_snapshot();
    kill(recorder, SIGUSR2);
    await_snapshot_after(before);
}

/* Returns the steps that are left for this process. */
static char **branch(char **steps, int reuses)
{
    static pid_t child;
    struct clone_args twin = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&child, .set_tid_size = 1};
    fflush(stdout);
    child = reuses ? (pid_t)syscall(SYS_clone3, &twin, sizeof twin) : fork();
    if (child < 0)
        exit(77);
    char **end = steps;
    while (strcmp(*end, "wait") != 0)
        end++;
    *end = NULL;
    return child && waitpid(child, NULL, 0) ? end + 1 : steps;
}

static char **take_step(const char *step, char **rest)
{
    if (!*rest)
        exit(2);
    long number = strtol(*rest, NULL, 10);
    if (strcmp(step, "early") == 0)
        EARLY((double)number);
    else if (strcmp(step, "late") == 0)
        late((double)number);
    else if (strcmp(step, "jit") == 0)
        jit((double)number);
    else if (strcmp(step, "pages") == 0)
        pages(number);
    else if (strcmp(step, "pester") == 0)
        pthread_create(&(pthread_t){0}, NULL, pester, (void *)number);
    else if (strcmp(step, "begin") == 0)
        RINGSIDE_BEGIN(*rest);
    else if (strcmp(step, "remove") == 0)
        unlink(*rest);
    else if (strcmp(step, "exec") == 0)
        execv(*rest, rest);
    else
        exit(2);
    return rest + 1;
}

/* It is the parent of the first process, which passes that on to any that it executes. */
static pid_t find_recorder(void)
{
    const char *inherited = getenv("RECORDER");
    if (inherited)
        return atoi(inherited);
    char parent[16];
    snprintf(parent, sizeof parent, "%d", getppid());
    setenv("RECORDER", parent, 1);
    return getppid();
}

int main(int argc, char **argv)
{
    recorder = find_recorder();
    for (char **steps = argv + (argc > 0); *steps;) {
        const char *step = *steps++;
        if (strcmp(step, "ask") == 0)
            ask();
        else if (strcmp(step, "signal") == 0)
            kill(recorder, SIGUSR2);
        else if (strcmp(step, "filed") == 0)
            await_snapshot_after(0);
        else if (strcmp(step, "end") == 0)
            RINGSIDE_END();
        else if (strcmp(step, "crash") == 0)
            abort();
        else if (strcmp(step, "child") == 0 || strcmp(step, "twin") == 0)
            steps = branch(steps, *step == 't');
        else
            steps = take_step(step, steps);
    }
    return 0;
}
