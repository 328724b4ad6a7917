/*
 * `record --on-output`: runs a shell command on each finished file, one at a time and in order, while
 * recording goes on. For the main thread.
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"

#include <sys/types.h>

/* All zeros is no command. */
struct output_hook {
    /* For the owner to set: called for each file that the command has succeeded on. */
    void (*done)(void *context, const char *path);
    void *context;

    char *script;
    string_vector environment; /* ends in NULL */
    string_vector queue;       /* the first is being worked on, if there is a child */
    pid_t child;
    bool any_failed;
};

/* Call this before the environment is changed for the recorded command. */
bool output_hook_open(struct output_hook *hook, const char *command, struct error *err);
void output_hook_close(struct output_hook *hook);

/* These two never wait. Without a command, a file is done at once. */
void output_hook_add(struct output_hook *hook, const char *path);
void output_hook_poll(struct output_hook *hook);

/* Waits until every file has had its turn, or a signal asks us to stop. */
void output_hook_finish(struct output_hook *hook);
