/* usage: awkward KIND. Spends its time under a kind of frame that breaks simple unwinders. */
#include "spin.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define DURATION 150

KEPT static void leaf(void)
{
    spin(DURATION);
}

static volatile sig_atomic_t handled;

KEPT static void handler(int number)
{
    leaf();
    handled = number;
}

KEPT static void await_signal(int flags)
{
    static char other_stack[1 << 16];
    memset(other_stack, 1, sizeof other_stack);
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    ualarm(20000, 0);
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
    else if (strcmp(kind, "fork") == 0)
        in_child();
    else if (pthread_create(&thread, NULL, in_thread, NULL) == 0)
        pthread_join(thread, NULL);
}

KEPT int main(int argc, char **argv)
{
    run(argc > 1 ? argv[1] : "", argc > 2 ? strtol(argv[2], NULL, 10) : 0);
    return 0;
}
