/*
 * Tracepoints of our own, made of uprobes or kprobes. Call from one thread.
 *
 * The uprobe PMU would need no cleanup, but its events cannot be inherited: the kernel looks for the path
 * in the memory of the forking process, and fails the fork. Opened on whole CPUs they trap every process that
 * runs the code. So this goes through tracefs, and a cleaner process removes the tracepoints however we end.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* All zeros is none. */
struct dynamic_events {
    char *prefix; /* of the names of their systems */
    unsigned count;
    bool has_uprobes;
    int tracefs;   /* borrowed */
    int exit_pipe; /* the cleaner acts once this is closed */
    pid_t cleaner;
};

/*
 * Returns "system:name" for a new tracepoint, which the caller frees; or NULL. Make the first call before any
 * thread, event or other child exists. That one also removes what dead recorders left.
 */
char *dynamic_events_name(struct dynamic_events *events, int tracefs, const char *name, struct error *err);

/* One probe of a tracepoint. */
struct dynamic_probe {
    const char *tracepoint;
    const char *fields; /* in the kernel's syntax, with the same names and types for each probe */
    bool is_return;     /* it replaces the function's return address */
};

/* `semaphore` is the offset in the file of a counter that the kernel raises meanwhile, or 0. */
bool dynamic_events_add_uprobe(struct dynamic_events *events, const struct dynamic_probe *probe, int file,
                               uint64_t offset, uint64_t semaphore, struct error *err);
bool dynamic_events_add_kprobe(const struct dynamic_events *events, const struct dynamic_probe *probe,
                               const char *function, struct error *err);

/* Their perf events must have been closed. */
void dynamic_events_close(struct dynamic_events *events);
