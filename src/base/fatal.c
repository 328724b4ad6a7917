#include "base/fatal.h"

#include "base/macros.h"

#include <assert.h>
#include <signal.h>

static const int fatal_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGABRT, SIGFPE,  SIGSEGV, SIGBUS,
                                    SIGPIPE, SIGALRM, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};

static void (*_Atomic cleanups[4])(void);

void fatal_run_cleanups(void)
{
    for (size_t i = 0; i < countof(cleanups) && cleanups[i]; i++)
        cleanups[i]();
}

static void clean_up_and_die(int number)
{
    fatal_run_cleanups();
    signal(number, SIG_DFL);
    raise(number);
}

void fatal_add_cleanup(void (*cleanup)(void))
{
    size_t slot = 0;
    while (cleanups[slot] && cleanups[slot] != cleanup)
        slot++;
    assert(slot + 1 < countof(cleanups));
    cleanups[slot] = cleanup;

    struct sigaction before, handler = {.sa_handler = clean_up_and_die};
    for (size_t i = 0; i < countof(fatal_signals); i++)
        if (sigaction(fatal_signals[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal_signals[i], &handler, NULL);
}
