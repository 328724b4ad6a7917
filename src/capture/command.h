/* A child process that waits until its events are open, and then runs the user's command. */
#pragma once

#include "base/error.h"

#include <signal.h>
#include <sys/resource.h>

struct command {
    pid_t pid; /* 0 once it has been waited for */
    const char *name;
    int go, failure;
    bool has_run; /* its exec succeeded */
    int status;   /* as a shell would give it: the exit code, or 128 plus the signal */
    int signal;   /* that killed it, or 0 */
    struct rusage usage;
};

/*
 * Call this while there is no other thread. The child gets the state in capture/inherited.h. A command that
 * cannot be run fails here or when it is started, and sets the status as a shell would.
 */
bool command_prepare(struct command *command, char *const *argv, bool output_to_stderr, struct error *err);

bool command_start(struct command *command, struct error *err);

/* Whether it has exited. With `wait`, it will have. */
bool command_reap(struct command *command, bool wait);

/* Makes a child that was never started exit. */
void command_abandon(struct command *command);
