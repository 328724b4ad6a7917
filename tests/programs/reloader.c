/*
 * usage: reloader STEP... Changes its code in each of these ways in turn. Its parent is the recorder.
 *
 *   load PATH        unload the plug-in that it has, and load that one
 *   run MS, own MS   spin in the plug-in, or in its own code
 *   exec PATH        go on with the steps in that program
 *   child            the steps up to the next "wait" are a child's
 *   twin             the same, with the pid that the last child had
 *   stall            stop the recorder, and overfill this CPU's side-band ring
 *   resume           let the recorder go on, and wait until it has caught up
 *   plugins N PATH   load, run, unload and delete N builds of a plug-in, each at a new address
 *   jit N            generate and discard N functions, 40 µs apart, each at a new address, with a perf map
 *   weigh            note the recorder's peak and present memory in KiB, and its mappings and descriptors
 *   shed K M D       spin until it has gained under so many of the last three, or for 20 s; print all four
 * gains await            read the pid of a recorder that has attached
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "spin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef OWN
#define OWN own
#endif

#define PAGE 4096
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static void *plugin;

/* What the recorder holds. */
static struct weight {
    long peak_kib, kib, mappings, descriptors;
} weighed;

static pid_t recorder(void)
{
    const char *pid = getenv("RECORDER");
    if (!pid)
        abort();
    return atoi(pid);
}

KEPT static void OWN(double milliseconds)
{
    spin(milliseconds);
}

static void load(const char *path)
{
    if (plugin)
        dlclose(plugin);
    plugin = dlopen(path, RTLD_NOW);
    if (!plugin)
        exit(2);
}

static void run(double milliseconds)
{
    ((void (*)(double))dlsym(plugin, "enter"))(milliseconds);
}

static void shell(const char *command)
{
    fflush(stdout);
    if (system(command) != 0)
        exit(2);
}

static struct weight weigh_recorder(void)
{
    struct weight weight;
    FILE *sizes = popen("cd /proc/$RECORDER; echo $(grep -E 'VmHWM|VmRSS' status | tr -cd ' 0-9') $(wc -l "
                        "<maps) $(ls fd | wc -l)",
                        "r");
    if (fscanf(sizes, "%ld %ld %ld %ld", &weight.peak_kib, &weight.kib, &weight.mappings,
               &weight.descriptors) != 4)
        exit(2);
    pclose(sizes);
    return weight;
}

/* The recorder lets go of a binary in the second collection after it was unmapped, and those are seconds
 * apart. */
static void shed(long kib, long mappings, long descriptors)
{
    struct weight gain;
    for (int i = 0; i < 100; i++) {
        OWN(200);
        struct weight now = weigh_recorder();
        gain = (struct weight){now.peak_kib - weighed.peak_kib, now.kib - weighed.kib,
                               now.mappings - weighed.mappings, now.descriptors - weighed.descriptors};
        if (gain.kib < kib && gain.mappings < mappings && gain.descriptors < descriptors)
            break;
    }
    printf("%ld %ld %ld %ld\n", gain.peak_kib, gain.kib, gain.mappings, gain.descriptors);
}

static void await_recorder(void)
{
    char pid[16];
    if (scanf("%15s", pid) != 1)
        exit(2);
    setenv("RECORDER", pid, 1);
}

static void stall(void)
{
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    kill(recorder(), SIGSTOP);
    shell("while grep -q '^State:.[^T]' /proc/$RECORDER/task/*/status; do sleep 0.01; done");
    for (int i = 0; i < 50000; i++)
        munmap(mmap(NULL, PAGE, PROT_EXEC, ANONYMOUS, -1, 0), PAGE);
}

/* Makes no side-band, so that the kernel has no occasion to tell of the loss. */
static void resume(void)
{
    static char text[1 << 16];
    char path[64];
    kill(recorder(), SIGCONT);
    /* Its main thread waits a few times in each round. */
    snprintf(path, sizeof path, "/proc/%d/status", recorder());
    for (long first = -1, waits = 0; first < 0 || waits < first + 20; usleep(10000)) {
        int fd = open(path, O_RDONLY);
        if (read(fd, text, sizeof text - 1) <= 0)
            exit(2);
        close(fd);
        waits = atol(strstr(text, "\nvoluntary_ctxt_switches:") + strlen("\nvoluntary_ctxt_switches:"));
        first = first < 0 ? waits : first;
    }
}

static void churn_plugins(int count, const char *original)
{
    static char image[4 << 20], path[64];
    int fd = open(original, O_RDONLY);
    ssize_t size = read(fd, image, sizeof image);
    char *id = memmem(image, size, "\x12\x34\x56\x78\x9a\xbc\xde\xf0", 8), *name;
    for (int i = 0; i < count; i++) {
        memcpy(id, &i, sizeof i);
        snprintf(path, sizeof path, "%05d", i);
        for (name = image; (name = memmem(name, image + size - name, "work_", 5)); name += 5)
            memcpy(name + 5, path, 5);
        snprintf(path, sizeof path, "./build_%05d.so", i);
        fd = creat(path, 0755);
        /* One large write makes large folios, and all of a folio counts as resident once a byte is read. */
        for (ssize_t at = 0; at < size; at += PAGE)
            if (write(fd, image + at, size - at < PAGE ? size - at : PAGE) <= 0)
                exit(2);
        if (close(fd) != 0)
            exit(2);
        load(path);
        run(3);
        Dl_info loaded;
        dladdr(dlsym(plugin, "enter"), &loaded);
        /* The recorder takes hold of a file a moment after it is mapped, and longer on a busy machine. */
        snprintf(path, sizeof path, "./build_%05d.so", i - 100);
        unlink(path);
        dlclose(plugin);
        plugin = NULL;
        (void)mmap(loaded.dli_fbase, size, PROT_NONE, ANONYMOUS, -1, 0);
    }
    /* The last builds get as long as the others had. */
    shell("sleep 0.3; rm build_*.so");
}

static long microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* A recorder holds what was mapped in its last moments, so the pace must not depend on the machine. */
static void churn_code(int count)
{
    /* mov $0x1000, %ecx; 1: dec %ecx; jnz 1b; ret */
    static const unsigned char loop[] = {0xb9, 0, 0x10, 0, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
    char path[64], *next = mmap(NULL, (size_t)count * PAGE, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    puts(path);
    for (int i = 0; i < count; i++, next += PAGE) {
        long until = microseconds() + 40;
        memcpy(mmap(next, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, ANONYMOUS | MAP_FIXED, -1, 0), loop,
               sizeof loop);
        fprintf(map, "%lx %zx code_%lx_%0300d\n", (unsigned long)next, sizeof loop, (unsigned long)next, 0);
        do
            ((void (*)(void))next)();
        while (microseconds() < until);
        munmap(next, PAGE);
    }
    fclose(map);
}

/* Returns the steps that are left for this process. */
static char **branch(char **steps, int reuses)
{
    static pid_t child;
    struct clone_args twin = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&child, .set_tid_size = 1};
    child = reuses ? (pid_t)syscall(SYS_clone3, &twin, sizeof twin) : fork();
    if (child < 0) {
        kill(recorder(), SIGCONT);
        exit(77);
    }
    char **end = steps;
    while (strcmp(*end, "wait") != 0)
        end++;
    *end = NULL;
    return child && waitpid(child, NULL, 0) ? end + 1 : steps;
}

static char **take_step(const char *step, char **rest)
{
    if (strcmp(step, "load") == 0)
        load(*rest++);
    else if (strcmp(step, "run") == 0)
        run(atof(*rest++));
    else if (strcmp(step, "own") == 0)
        OWN(atof(*rest++));
    else if (strcmp(step, "exec") == 0)
        execv(*rest, rest);
    else if (strcmp(step, "child") == 0 || strcmp(step, "twin") == 0)
        rest = branch(rest, *step == 't');
    else if (strcmp(step, "stall") == 0)
        stall();
    else if (strcmp(step, "resume") == 0)
        resume();
    else if (strcmp(step, "jit") == 0)
        churn_code(atoi(*rest++));
    else if (strcmp(step, "weigh") == 0)
        weighed = weigh_recorder();
    else if (strcmp(step, "shed") == 0)
        shed(atol(rest[0]), atol(rest[1]), atol(rest[2])), rest += 3;
    else if (strcmp(step, "await") == 0)
        await_recorder();
    else if (strcmp(step, "plugins") == 0)
        churn_plugins(atoi(rest[0]), rest[1]), rest += 2;
    else
        exit(2);
    return rest;
}

int main(int argc, char **argv)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getppid());
    setenv("RECORDER", pid, 0);
    for (char **steps = argv + (argc > 0); *steps;)
        steps = take_step(*steps, steps + 1);
    return 0;
}
