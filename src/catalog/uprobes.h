/*
 * A tracepoint of our own, made of probes on instructions of programs. Call from one thread.
 *
 * The uprobe PMU would need no cleanup, but its events cannot be inherited: the kernel looks for the path
 * in the memory of the forking process, and fails the fork. Opened on whole CPUs they trap every process that
 * runs the code. So this goes through tracefs, and a cleaner process removes the tracepoint however we end.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* All zeros is none. */
struct uprobes {
    char *name;    /* "system:name" */
    int commands;  /* tracefs's uprobe_events */
    int exit_pipe; /* the cleaner acts once this is closed */
    pid_t cleaner;
};

/* Call this before any thread, event or other child exists. It also removes what dead recorders left. */
bool uprobes_open(struct uprobes *uprobes, int tracefs, const char *name, struct error *err);

/* `fields` is in the kernel's syntax, with the same names and types each time. */
bool uprobes_add(struct uprobes *uprobes, int file, uint64_t offset, const char *fields, struct error *err);

/* Its events must have been closed. */
void uprobes_close(struct uprobes *uprobes);
