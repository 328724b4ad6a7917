#include "catalog/uprobes.h"

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "catalog/tracefs.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYSTEM_PREFIX "ringside_"

/* A killed recorder's events can outlast its end of the pipe. */
#define RETRY_US 20000
#define MAX_TRIES 3000

/* The kernel spells "system:name" with a slash. The caller frees the result. */
static char *command_for(char verb, const char *name, const char *rest)
{
    size_t length = strcspn(name, ":");
    return memory_format("%c:%.*s/%s%s\n", verb, (int)length, name, name + length + 1, rest);
}

static bool remove_tracepoint(int commands, const char *name)
{
    AUTO_FREE char *command = command_for('-', name, "");
    return file_write(commands, bytes_of(command, strlen(command)));
}

static void remove_orphans(int tracefs, int commands)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    tracefs_match(tracefs, SYSTEM_PREFIX "[0-9]*", "*", &names);
    vector_each (name, &names) {
        pid_t owner = (pid_t)strtol(*name + strlen(SYSTEM_PREFIX), NULL, 10);
        if (kill(owner, 0) != 0 && errno == ESRCH)
            remove_tracepoint(commands, *name);
    }
}

/* It leaves our session, so that a signal to the whole job misses it, and holds nobody's pipes open. */
static _Noreturn void run_cleaner(const struct uprobes *uprobes, int exit_pipe)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    char byte;
    while (read(exit_pipe, &byte, 1) < 0 && errno == EINTR)
        continue;
    for (int tries = 0;
         tries < MAX_TRIES && !remove_tracepoint(uprobes->commands, uprobes->name) && errno == EBUSY; tries++)
        usleep(RETRY_US);
    _exit(EXIT_SUCCESS);
}

bool uprobes_open(struct uprobes *uprobes, int tracefs, const char *name, struct error *err)
{
    /* O_TRUNC would remove the probes of every other tool. */
    int commands = openat(tracefs, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC), ends[2];
    if (commands < 0 && errno == ENOENT)
        return error_set(err, "this kernel has no uprobes: it was built without CONFIG_UPROBE_EVENTS");
    if (commands < 0)
        return error_system(err, errno, "cannot open uprobe_events in tracefs");
    /* A process in another container can have our pid. */
    *uprobes = (struct uprobes){
        memory_format(SYSTEM_PREFIX "%d_%x:%s", getpid(), (unsigned)thread_now(), name), commands, -1};
    remove_orphans(tracefs, commands);
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(err, errno, "cannot make a pipe");
    uprobes->exit_pipe = ends[1];
    uprobes->cleaner = fork();
    if (uprobes->cleaner == 0) {
        close(ends[1]);
        run_cleaner(uprobes, ends[0]);
    }
    file_close(&ends[0]);
    return uprobes->cleaner > 0 || error_system(err, errno, "cannot start a process");
}

bool uprobes_add(struct uprobes *uprobes, int file, uint64_t offset, const char *fields, struct error *err)
{
    /* A path could hold a space, or name another file by now. */
    AUTO_FREE char *place = memory_format(" /proc/self/fd/%d:0x%" PRIx64 " %s", file, offset, fields);
    AUTO_FREE char *command = command_for('p', uprobes->name, place);
    return file_write(uprobes->commands, bytes_of(command, strlen(command))) ||
           error_system(err, errno, "the kernel refused a probe at offset 0x%" PRIx64, offset);
}

void uprobes_close(struct uprobes *uprobes)
{
    if (!uprobes->name)
        return;
    /* If another tool is using it, the cleaner goes on trying. */
    bool is_gone = remove_tracepoint(uprobes->commands, uprobes->name) || errno != EBUSY;
    if (is_gone && uprobes->cleaner > 0 && kill(uprobes->cleaner, SIGKILL) == 0)
        waitpid(uprobes->cleaner, NULL, 0);
    file_close(&uprobes->exit_pipe);
    file_close(&uprobes->commands);
    free(uprobes->name);
    *uprobes = (struct uprobes){0};
}
