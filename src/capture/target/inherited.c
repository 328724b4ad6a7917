#include "capture/target/inherited.h"

#include "base/file.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KERNEL_SIGSET_SIZE (NSIG / 8)

/*
 * Signals are saved by system call, in the kernel's own layout. libc hides the two that it keeps for itself,
 * and changes them once there is a second thread.
 */
static struct {
    bool is_saved;
    uint64_t actions[NSIG][8];
    sigset_t mask;
    struct rlimit descriptor_limit;
    int_vector descriptors;
} inherited;

/* Appends those that would survive an exec. */
static void list_descriptors(int_vector *descriptors)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    file_list(AT_FDCWD, "/proc/self/fd", &names);
    vector_each (name, &names) {
        int fd = (int)strtol(*name, NULL, 10);
        if (fcntl(fd, F_GETFD) == 0)
            vector_push(descriptors, fd);
    }
}

void inherited_save(void)
{
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, NULL, inherited.actions[number], KERNEL_SIGSET_SIZE);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, NULL, &inherited.mask, KERNEL_SIGSET_SIZE);
    getrlimit(RLIMIT_NOFILE, &inherited.descriptor_limit);
    list_descriptors(&inherited.descriptors);
    inherited.is_saved = true;
}

void inherited_restore(void)
{
    if (!inherited.is_saved)
        return;
    AUTO_VECTOR int_vector descriptors = {0};
    list_descriptors(&descriptors);
    vector_each (fd, &descriptors)
        if (!int_vector_has(&inherited.descriptors, *fd))
            close(*fd);
    setrlimit(RLIMIT_NOFILE, &inherited.descriptor_limit);
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, inherited.actions[number], NULL, KERNEL_SIGSET_SIZE);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &inherited.mask, NULL, KERNEL_SIGSET_SIZE);
}
