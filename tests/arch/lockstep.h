/* For the tests of evaluators: a child to single-step, and work for it. */
#pragma once

#include "support.h"

#include "arch/shadow.h"

#include <math.h>
#include <regex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static char **command;
static volatile double sink;

static int compare_strings(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void use_libc(void)
{
    static char lines[9][700];
    uint64_t seed = 1;
    for (size_t i = 0; i < countof(lines); i++) {
        int length = snprintf(lines[i], 100, "%g %Lf %zx", (double)random_below(&seed, 1000000) / 7,
                              1.0L / (i + 1), i);
        memset(lines[i] + length, 'a' + (int)i, random_below(&seed, 600));
        sink = strtod(lines[i], NULL) + (double)strlen(lines[i]) + !strstr(lines[i], "33") +
               !strrchr(lines[i], '7');
    }
    qsort(lines, countof(lines), sizeof *lines, compare_strings);
    memmove(lines, lines[1], 5000);
    /* A sanitizer's allocator reads the clock, which moves between the two runs. */
    regex_t pattern;
    if (!SANITIZED && regcomp(&pattern, "[0-9]+\\.1", REG_EXTENDED) == 0)
        sink = regexec(&pattern, lines[0], 0, NULL, 0);
}

static void use_libm(void)
{
    for (int i = 1; i < 30; i += 3) {
        double x = sink = i * 0.37;
        sink = sin(x) + exp(-x) * pow(x, 1.5) + atan2(x, 3) + log1p(x) + cbrt(x) + tgamma(x) + fmod(x, 0.3);
        sink = (double)(expl(x) + sinl(x) + powl(x, 0.3L) + cosf((float)x) + lrint(x) + floor(x));
    }
}

static void run_command(void)
{
    execvp(command[0], command);
}

static int start_child(void (*work)(void))
{
    int child = fork(), status;
    if (child == 0) {
        /* The kernel writes the CPU's number into a thread's memory. */
        cpu_set_t here;
        CPU_ZERO(&here);
        CPU_SET(sched_getcpu(), &here);
        sched_setaffinity(0, sizeof here, &here);
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && (work == run_command || raise(SIGSTOP) == 0))
            work();
        raise(SIGKILL);
    }
    waitpid(child, &status, 0);
    if (!WIFSTOPPED(status))
        skip_because("needs ptrace");
    ptrace(PTRACE_SETOPTIONS, child, NULL, (long)PTRACE_O_EXITKILL);
    return child;
}

static void compare_memory(const struct shadow *ours, struct shadow *real)
{
    for (const struct shadow_page *page = ours->pages; page < ours->pages + ours->count; page++)
        if (page->bytes)
            assert_memory_equal(page->bytes, shadow_at(real, page->number * SHADOW_PAGE, false), SHADOW_PAGE);
}

struct step_counts {
    unsigned evaluated, left;
};
