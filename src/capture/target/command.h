/*
 * The user's command, and the signals that end a run. For the main thread.
 *
 * The child waits until its events are open, and then executes the command with the state in
 * capture/target/inherited.h. Where there is no command, these functions only watch the signals.
 */
#pragma once

#include "capture/target/target.h"

#include <signal.h>
#include <sys/resource.h>

struct command {
    /* The caller may set these, and zeros the rest. */
    const int *waker; /* a descriptor, or -1, that ends command_await_signal() when it is readable */
    int stdio[3];     /* what replaces each standard descriptor in the child, or 0 */

    const char *name; /* NULL if there is none */
    pid_t pid;        /* 0 once it has been waited for */
    int go, failure;
    bool has_run; /* its exec succeeded */
    int status;   /* as a shell would give it: the exit code, or 128 plus the signal */
    int signal;   /* that killed it, or 0 */
    struct rusage usage;

    int interrupted_by; /* the signal that asked us to stop, or 0 */
    bool was_ended;     /* by us, since the target exited first */
    bool left_children; /* it exited before some of the processes that it started */
};

/* The file that execvp() would run, for the caller to free; or NULL, with errno set. */
char *command_find(const char *name);

/*
 * Blocks the signals, so call it while there is no other thread. Unless argv is empty, it forks the child,
 * and makes that the target if no process or thread is. A command that cannot be run fails here or when it is
 * started, and sets the status as a shell would.
 */
bool command_prepare(struct command *command, char *const *argv, struct target *target, struct error *err);

bool command_start(struct command *command, struct error *err);

/* False if there is no command. */
bool command_has_exited(struct command *command);

/*
 * Sleeps until the time is up, a child changes, or a signal comes, and returns that or 0. Any but SIGUSR2
 * asks us to stop, and is passed on to the command.
 */
int command_await_signal(struct command *command, uint64_t nanoseconds);

/* Waits for a command that is still running, asking it more and more firmly to end. */
void command_end(struct command *command);
