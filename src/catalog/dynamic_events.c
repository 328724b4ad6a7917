#include "catalog/dynamic_events.h"

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "catalog/tracefs.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYSTEM_PREFIX "ringside_"
#define LONGEST_NAME 48

/* A killed recorder's events can outlast its end of the pipe. */
#define RETRY_US 20000
#define MAX_TRIES 3000

/* O_TRUNC would remove the probes of every other tool. */
static int open_commands(int tracefs, const char *file)
{
    return openat(tracefs, file, O_WRONLY | O_APPEND | O_CLOEXEC);
}

/* The kernel spells "system:name" with a slash. */
static bool write_command(int commands, char verb, const char *name, const char *rest)
{
    size_t length = strcspn(name, ":");
    AUTO_FREE char *command =
        memory_format("%c:%.*s/%s %s\n", verb, (int)length, name, name + length + 1, rest);
    return file_write(commands, bytes_of(command, strlen(command)));
}

/* Returns false if it is in use. */
static bool remove_tracepoint(int tracefs, const char *name)
{
    AUTO_CLOSE int commands = open_commands(tracefs, "dynamic_events");
    return write_command(commands, '-', name, "") || errno != EBUSY;
}

static bool remove_ours(const struct dynamic_events *events)
{
    AUTO_FREE char *systems = memory_format("%s*", events->prefix);
    CLEANUP(string_vector_free) string_vector names = {0};
    tracefs_match(events->tracefs, systems, "*", &names);
    bool are_gone = true;
    vector_each (name, &names)
        are_gone &= remove_tracepoint(events->tracefs, *name);
    return are_gone;
}

static void remove_orphans(int tracefs)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    tracefs_match(tracefs, SYSTEM_PREFIX "[0-9]*", "*", &names);
    vector_each (name, &names) {
        pid_t owner = (pid_t)strtol(*name + strlen(SYSTEM_PREFIX), NULL, 10);
        if (kill(owner, 0) != 0 && errno == ESRCH)
            remove_tracepoint(tracefs, *name);
    }
}

/* It leaves our session, so that a signal to the whole job misses it, and holds nobody's pipes open. */
static _Noreturn void run_cleaner(const struct dynamic_events *events, int exit_pipe)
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
    for (int tries = 0; tries < MAX_TRIES && !remove_ours(events); tries++)
        usleep(RETRY_US);
    _exit(EXIT_SUCCESS);
}

static bool start_cleaner(struct dynamic_events *events, int tracefs, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(err, errno, "cannot make a pipe");
    /* A process in another container can have our pid. */
    *events = (struct dynamic_events){memory_format(SYSTEM_PREFIX "%d_%x_", getpid(), (unsigned)thread_now()),
                                      .tracefs = tracefs, .exit_pipe = ends[1]};
    remove_orphans(tracefs);
    events->cleaner = fork();
    if (events->cleaner == 0) {
        close(ends[1]);
        run_cleaner(events, ends[0]);
    }
    int code = errno;
    close(ends[0]);
    return events->cleaner > 0 || error_system(err, code, "cannot start a process");
}

char *dynamic_events_name(struct dynamic_events *events, int tracefs, const char *name, struct error *err)
{
    if (!events->prefix && !start_cleaner(events, tracefs, err))
        return NULL;
    char *whole = memory_format("%s%u:%s%.*s", events->prefix, events->count++,
                                text_is_digit(*name) ? "_" : "", LONGEST_NAME, name);
    for (char *at = strchr(whole, ':') + 1; *at; at++)
        if (!isalnum((unsigned char)*at))
            *at = '_';
    return whole;
}

static bool add_probe(int commands, const struct dynamic_probe *probe, const char *place)
{
    AUTO_FREE char *rest = memory_format("%s %s", place, probe->fields);
    return write_command(commands, probe->is_return ? 'r' : 'p', probe->tracepoint, rest);
}

bool dynamic_events_add_uprobe(struct dynamic_events *events, const struct dynamic_probe *probe, int file,
                               uint64_t offset, uint64_t semaphore, struct error *err)
{
    AUTO_CLOSE int commands = open_commands(events->tracefs, "uprobe_events");
    if (commands < 0 && errno == ENOENT)
        return error_set(err, "this kernel has no uprobes: it was built without CONFIG_UPROBE_EVENTS");
    if (commands < 0)
        return error_system(err, errno, "cannot open uprobe_events in tracefs");
    events->has_uprobes = true;
    /* A path could hold a space, or name another file by now. */
    AUTO_BUFFER struct buffer place = {0};
    buffer_format(&place, "/proc/self/fd/%d:0x%" PRIx64, file, offset);
    if (semaphore)
        buffer_format(&place, "(0x%" PRIx64 ")", semaphore);
    return add_probe(commands, probe, buffer_terminate(&place)) ||
           error_system(err, errno, "the kernel refused a probe at offset 0x%" PRIx64 "%s%s", offset,
                        *probe->fields ? " with" : "", probe->fields);
}

bool dynamic_events_add_kprobe(const struct dynamic_events *events, const struct dynamic_probe *probe,
                               const char *function, struct error *err)
{
    AUTO_CLOSE int commands = open_commands(events->tracefs, "kprobe_events");
    if (commands < 0 && errno == ENOENT) {
        (void)error_set(err, "this kernel has no kprobes: it was built without CONFIG_KPROBE_EVENTS");
        return error_hint(err, "a tracepoint may do; see: ringside list tracepoint");
    }
    if (commands < 0)
        return error_system(err, errno, "cannot open kprobe_events in tracefs");
    if (add_probe(commands, probe, function))
        return true;
    if (errno == ENOENT) {
        (void)error_set(err, "the kernel has no function '%s'", function);
        return error_hint(err, "it may have been inlined; /proc/kallsyms lists those that it has");
    }
    if (errno == EADDRNOTAVAIL)
        return error_set(err, "the kernel has several functions called '%s'", function);
    (void)error_system(err, errno, "the kernel refused a probe on %s%s%s", function,
                       *probe->fields ? " with" : "", probe->fields);
    return error_hint(err, "error_log in tracefs says why. A parameter's name needs Linux 6.5 with BTF, and "
                           "arg1 does not");
}

void dynamic_events_close(struct dynamic_events *events)
{
    if (!events->prefix)
        return;
    /* If another tool is using one, the cleaner goes on trying. */
    bool are_gone = remove_ours(events);
    if (are_gone && events->cleaner > 0 && kill(events->cleaner, SIGKILL) == 0)
        waitpid(events->cleaner, NULL, 0);
    file_close(&events->exit_pipe);
    free(events->prefix);
    *events = (struct dynamic_events){0};
}
