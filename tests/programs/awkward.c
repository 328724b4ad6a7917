/* usage: awkward KIND. Spends its time under a kind of frame that breaks simple unwinders. */
#include "spin.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef DURATION
#define DURATION 150
#endif

KEPT static void leaf(void)
{
    spin(DURATION);
}

#define ALARM_US 20000

static volatile sig_atomic_t is_waiting, handled;

/* A thread that lost its CPU in ualarm() is still in there, and would have more frames. */
KEPT static void handler(int number)
{
    if (!is_waiting) {
        ualarm(ALARM_US, 0);
        return;
    }
    leaf();
    handled = number;
}

KEPT static void await_signal(int flags)
{
    static char other_stack[1 << 16];
    memset(other_stack, 1, sizeof other_stack);
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    ualarm(ALARM_US, 0);
    is_waiting = 1;
    while (!handled)
        continue;
}

KEPT static void call_vdso(void)
{
    struct timespec now;
    for (double end = cpu_milliseconds() + DURATION; cpu_milliseconds() < end;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

KEPT static void use(volatile char *bytes)
{
    bytes[0] = 1;
}

KEPT static void realigned(size_t size)
{
    _Alignas(256) char aligned[256];
    use(aligned);
    use(__builtin_alloca(size));
    leaf();
}

KEPT static void recurse(long depth)
{
    if (depth)
        recurse(depth - 1);
    else
        leaf();
    handled = 1;
}

KEPT static void untouched_array(void)
{
    char unused[200000];
    use(unused);
    leaf();
    use(unused);
}

KEPT __attribute__((noreturn)) static void never_returns(void)
{
    leaf();
    exit(0);
}

KEPT static void ends_in_a_call(void)
{
    never_returns();
}

KEPT static void *in_thread(void *unused)
{
    leaf();
    return unused;
}

KEPT static void in_child(void)
{
    if (fork() == 0)
        never_returns();
    wait(NULL);
}

/* It keeps a frame pointer, but has no unwind rules. */
void without_rules(void (*callee)(void));
#ifdef __aarch64__
#define CALL_ARGUMENT "stp x29, x30, [sp, -48]!\nmov x29, sp\nblr x0\nldp x29, x30, [sp], 48\nret\n"
#else
#define CALL_ARGUMENT "push %rbp\nmov %rsp, %rbp\ncall *%rdi\npop %rbp\nret\n"
#endif
__asm__(".text\n.type without_rules, @function\nwithout_rules:\n" CALL_ARGUMENT
        ".size without_rules, .-without_rules");

/* Its CFI finds the caller through a word just below the stack pointer. */
void in_red_zone(long rounds);
#ifdef __aarch64__
#define BELOW_STACK                                                                                    \
    "mov x1, sp\nsub x2, x1, 200\nand sp, x2, -64\n.cfi_def_cfa x1, 0\nstr x1, [sp, -8]\n"             \
    ".cfi_escape 0x0f, 3, 0x8f, 0x78, 0x06\nmov x1, 0\n1: subs x0, x0, 1\nb.ne 1b\nldr x1, [sp, -8]\n" \
    "mov sp, x1\n.cfi_def_cfa sp, 0\nret\n"
#else
#define BELOW_STACK                                                                                    \
    "lea 8(%rsp), %rcx\n.cfi_def_cfa rcx, 0\nand $-128, %rsp\nmov %rcx, -8(%rsp)\n"                    \
    ".cfi_escape 0x0f, 3, 0x77, 0x78, 0x06\nxor %ecx, %ecx\n1: dec %rdi\njnz 1b\nmov -8(%rsp), %rcx\n" \
    ".cfi_def_cfa rcx, 0\nlea -8(%rcx), %rsp\nret\n"
#endif
__asm__(".text\n.type in_red_zone, @function\nin_red_zone:\n.cfi_startproc\n" BELOW_STACK
        ".cfi_endproc\n.size in_red_zone, .-in_red_zone");

static volatile long count;

KEPT static void on_first(void)
{
    for (int i = 0; i < 2000; i++)
        count++;
}

KEPT static void on_second(void)
{
    for (int i = 0; i < 2000; i++)
        count--;
}

static void (*volatile at_bottom)(void);

/* Its frames are the same under either caller. */
KEPT static void descend(long depth)
{
    volatile char room[4000];
    room[0] = 1;
    if (depth)
        descend(depth - 1);
    else
        at_bottom();
    room[1] = 1;
}

KEPT static void first(void)
{
    at_bottom = on_first;
    descend(20);
    count++;
}

KEPT static void second(void)
{
    at_bottom = on_second;
    descend(20);
    count--;
}

KEPT static void take_turns(void)
{
    for (double end = cpu_milliseconds() + DURATION; cpu_milliseconds() < end;)
        for (int i = 0; i < 100; i++) {
            first();
            second();
        }
}

KEPT static void run(const char *kind, long number)
{
    pthread_t thread;
    if (strcmp(kind, "signal") == 0 || strcmp(kind, "altstack") == 0)
        await_signal(kind[0] == 'a' ? SA_ONSTACK : 0);

    else if (strcmp(kind, "vdso") == 0)
        call_vdso();
    else if (strcmp(kind, "realigned") == 0)
        realigned(strlen(kind));
    else if (strcmp(kind, "deep") == 0)
        recurse(number);
    else if (strcmp(kind, "array") == 0)
        untouched_array();
    else if (strcmp(kind, "noreturn") == 0)
        ends_in_a_call();
    else if (strcmp(kind, "norules") == 0)
        without_rules(leaf);
    else if (strcmp(kind, "turns") == 0)
        take_turns();
    else if (strcmp(kind, "redzone") == 0)
        for (double end = cpu_milliseconds() + DURATION; cpu_milliseconds() < end;)
            in_red_zone(1000000);
    else if (strcmp(kind, "fork") == 0)
        in_child();
    else if (pthread_create(&thread, NULL, in_thread, NULL) == 0)
        pthread_join(thread, NULL);
}

KEPT int main(int argc, char **argv)
{
    /* The loader's large frame, when it binds the first call, must not come on top of a counted stack. */
    cpu_milliseconds();
    run(argc > 1 ? argv[1] : "", argc > 2 ? strtol(argv[2], NULL, 10) : 0);
    return 0;
}
