/*
 * Keeps uprobes in a target whose threads or children exit. One thread at a time.
 *
 * When the kernel switches between tasks that have inherited the same events, it swaps their contexts instead
 * of their events. A uprobe's event goes on naming its first task. So when one of the two exits, the kernel
 * takes the breakpoints out of the other, which is then never seen again. An event that counts nothing, of a
 * kind that forbids the swap, prevents that.
 */
#pragma once

#include "capture/target/target.h"

/* All zeros is closed. */
struct context_guard {
    int_vector fds;
    bool is_shallow; /* before Linux 6.12, it covers only the target's tasks and those that they start */
};

/* Call it once the command has been forked, and before the events are opened. It first closes an earlier one.
 */
bool context_guard_open(struct context_guard *guard, const struct kernel *kernel, const struct target *target,
                        struct error *err);
void context_guard_close(struct context_guard *guard);
