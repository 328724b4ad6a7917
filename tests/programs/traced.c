/* usage: traced MODE [ARGUMENT]... Uses libringside's macros in the ways that a recorder must follow. */
#include "spin.h"

#include <ringside/trace.h>

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

KEPT static void parse(void)
{
    spin(15);
}

KEPT static void render(void)
{
    spin(5);
}

static void *serve(void *count)
{
    for (long request = 0; request < (long)count; request++) {
        RINGSIDE_BEGIN("request");
        RINGSIDE_MARK("number", request);
        RINGSIDE_BEGIN("parsing");
        parse();
        RINGSIDE_END();
        RINGSIDE_BEGIN("rendering");
        render();
        RINGSIDE_END();
        RINGSIDE_END();
    }
    return NULL;
}

/* Each mark holds the time just before it, and the next one's is after it. */
static void mark_times(void)
{
    for (int i = 0; i < 20; i++) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        RINGSIDE_MARK("time", now.tv_sec * 1000000000 + now.tv_nsec);
        usleep(1000);
    }
}

static void mark_and_die(int number)
{
    signal(number, SIG_DFL); /* or a sanitizer would report it */
    for (int i = 0; i < 1000; i++)
        RINGSIDE_MARK("step", i);
    ringside_trace_reserve("unfinished", 8);
    RINGSIDE_MARK("last", 42);
    raise(number);
}

/* Marks each number that it reads, from itself and from a child, and answers whether tracing was on. */
static void obey(void)
{
    puts("ready");
    for (char line[32]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);
         printf("%d\n", (int)RINGSIDE_IS_ON())) {
        RINGSIDE_MARK("parent", strtol(line, NULL, 10));
        if (fork() == 0) {
            RINGSIDE_MARK("child", strtol(line, NULL, 10));
            _exit(0);
        }
        wait(NULL);
    }
}

/* Overwrites its own shared memory, as a wild pointer would, while the recorder reads it. */
static void scribble(void)
{
    RINGSIDE_MARK("first", 0);
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512], *end; maps && fgets(line, sizeof line, maps);) {
        if (!strstr(line, "ringside-trace") || !strstr(line, " rw-s "))
            continue;
        uint64_t *words = (uint64_t *)strtoul(line, &end, 16), state = 1;
        size_t count = (strtoul(end + 1, NULL, 16) - (uintptr_t)words) / sizeof *words;
        for (size_t i = count > 8192 ? 0 : 520; i < count && i < 20000; i++)
            words[i] = state = (state ^ state >> 29) * 0x9e3779b97f4a7c15;
    }
    for (int i = 0; i < 1000; i++)
        RINGSIDE_MARK("after", i);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    long number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (strcmp(mode, "serve") == 0) {
        pthread_t other;
        pthread_create(&other, NULL, serve, (void *)number);
        serve((void *)number);
        pthread_join(other, NULL);
    } else if (strcmp(mode, "exec") == 0) {
        RINGSIDE_BEGIN("replaced");
        execv(argv[2], argv + 2);
    } else if (strcmp(mode, "flood") == 0) {
        for (long i = 0; i < number; i++)
            RINGSIDE_MARK("flood", i);
    } else if (strcmp(mode, "nap") == 0) {
        RINGSIDE_BEGIN("nap");
        usleep(30000);
        RINGSIDE_END();
    } else if (strcmp(mode, "times") == 0) {
        mark_times();
    } else if (strcmp(mode, "die") == 0) {
        mark_and_die((int)number);
    } else if (strcmp(mode, "obey") == 0) {
        obey();
    } else if (strcmp(mode, "scribble") == 0) {
        scribble();
    }
    return 0;
}
