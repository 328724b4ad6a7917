/*
 * usage: retraced ROUNDS [step]
 * For arm64. After one to warm up, every round takes the same branches. With `step`, it single-steps a child
 * through the rounds, and prints each taken branch.
 */
#include <alloca.h>
#include <elf.h>
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT 24
#define PC 32 /* after x0 to x30, and sp */

static volatile int sink;

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* The compiler makes vector code of it. */
__attribute__((noinline)) static int sum_of_odd(const int *numbers, int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += numbers[i] & 1 ? numbers[i] : 0;
    return sum;
}

__attribute__((noinline)) static void play(void)
{
    static int numbers[COUNT], total;
    static char text[400];
    int *tagged = (int *)((uintptr_t)numbers | UINT64_C(0x5a) << 56);
    unsigned seed = 1;
    total = 0;
    for (int i = 0; i < COUNT; i++)
        tagged[i] = rand_r(&seed) % 300;
    qsort(tagged, COUNT, sizeof *tagged, compare);
    for (int i = 0; i < COUNT; i += 3) {
        memset(text, 0, sizeof text);
        memcpy(text, numbers, numbers[i] / 2);
        if (__atomic_add_fetch(&total, sum_of_odd(tagged, i), __ATOMIC_SEQ_CST) % 3 == 0)
            sink = snprintf(text, sizeof text, "%g", sin(numbers[i]));
        if (strlen(text) % 2 && getppid() > 0)
            sink = close(-1) < 0 ? atoi(text) : 0;
    }
}

static void print_branches(pid_t child)
{
    unsigned long long r[34] = {0};
    for (int status; waitpid(child, &status, 0) == child && WIFSTOPPED(status);) {
        unsigned long long from = r[PC];
        ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &(struct iovec){r, sizeof r});
        if (r[PC] != from + 4 && r[PC] != from) /* a system call may trap twice */
            printf("0x%llx/0x%llx/\n", from, r[PC]);
        ptrace(PTRACE_SINGLESTEP, child, 0, 0);
    }
}

int main(int argc, char **argv)
{
    int rounds = atoi(argv[1]);
    /* String functions branch on where in its page a buffer lies. */
    char *volatile padding = alloca((uintptr_t)__builtin_frame_address(0) % 4096 + 16);
    (void)padding;
    play();
    pid_t child = argc > 2 ? fork() : 0;
    if (child) {
        print_branches(child);
        return 0;
    }
    if (argc > 2 && ptrace(PTRACE_TRACEME, 0, 0, 0) == 0)
        raise(SIGSTOP);
    while (rounds--)
        play();
    _exit(0);
}
