#include "arch/stubs.h"

#include "base/file.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

static const int faults[] = {SIGILL, SIGFPE, SIGSEGV};
static struct sigaction earlier_handlers[countof(faults)];
static stubs_recover *_Atomic recover_in_stub;

static void take_fault(int number, siginfo_t *info, void *context)
{
    if (recover_in_stub(&((ucontext_t *)context)->uc_mcontext))
        return;
    for (size_t i = 0; i < countof(faults); i++)
        if (faults[i] == number)
            sigaction(number, &earlier_handlers[i], NULL);
    /* A fault of our own comes again by itself. */
    if (info->si_code <= 0)
        raise(number);
}

static void catch_faults(void)
{
    struct sigaction action = {.sa_sigaction = take_fault, .sa_flags = SA_SIGINFO};
    for (size_t i = 0; i < countof(faults); i++)
        sigaction(faults[i], &action, &earlier_handlers[i]);
}

bool stubs_open(struct stubs *stubs, size_t size, stubs_recover *recover, struct error *err)
{
    if (!atomic_exchange(&recover_in_stub, recover))
        catch_faults();
    AUTO_CLOSE int fd = memfd_create("ringside-stubs", MFD_CLOEXEC);
    bool sized = fd >= 0 && ftruncate(fd, (off_t)size) == 0;
    stubs->size = size;
    stubs->writable = sized ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
    stubs->executable = sized ? mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0) : MAP_FAILED;
    return (stubs->writable != MAP_FAILED && stubs->executable != MAP_FAILED) ||
           error_system(err, errno, "cannot map executable memory");
}

void stubs_close(struct stubs *stubs)
{
    if (stubs->writable != MAP_FAILED)
        munmap(stubs->writable, stubs->size);
    if (stubs->executable != MAP_FAILED)
        munmap(stubs->executable, stubs->size);
}
