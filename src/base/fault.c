#include "base/fault.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

static _Thread_local sigjmp_buf *volatile escape;
static struct sigaction before_bad_address, before_bad_division;

static void take_fault(int number)
{
    if (escape)
        siglongjmp(*escape, 1);
    sigaction(number, number == SIGSEGV ? &before_bad_address : &before_bad_division, NULL);
    raise(number);
}

static void set_handlers(void)
{
    /* The signal is not blocked in its handler, so there is no mask to restore. */
    const struct sigaction action = {.sa_handler = take_fault, .sa_flags = SA_NODEFER};
    sigaction(SIGSEGV, &action, &before_bad_address);
    sigaction(SIGFPE, &action, &before_bad_division);
}

bool fault_contain(void (*work)(void *context), void *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_handlers);
    sigjmp_buf here;
    if (sigsetjmp(here, 0)) {
        escape = NULL;
        return false;
    }
    escape = &here;
    work(context);
    escape = NULL;
    return true;
}
