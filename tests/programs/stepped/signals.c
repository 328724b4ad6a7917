/* Handlers that return, nest, and jump out of a fault. With "altstack", they have a stack of their own. */
#include "subject.h"

#include <setjmp.h>
#include <signal.h>
#include <string.h>

static sigjmp_buf *recovery;

static void handle(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    sink = leaf(20);
    if (number == SIGUSR1)
        raise(SIGUSR2);
    if (number == SIGSEGV)
        siglongjmp(*recovery, 1);
    sink++;
}

/* When optimised, it faults at its first instruction. */
APART long load(const volatile long *address)
{
    return *address; /* NOLINT(clang-analyzer-core.NullDereference) */
}

APART void provoke(void)
{
    raise(SIGUSR1);
    raise(SIGWINCH); /* which has no handler */
    sigjmp_buf here;
    recovery = &here;
    if (!sigsetjmp(here, 1))
        sink = load(NULL);
    recovery = NULL;
    sink = leaf(2);
}

int main(int argc, char **argv)
{
    static char stack[1 << 16];
    if (argc > 1 && !strcmp(argv[1], "altstack"))
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    for (int i = 0; i < 4; i++)
        provoke();
}
