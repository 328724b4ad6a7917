/* Tells whether a process has left descendants running, for a capture that has no rings to ask. */
#pragma once

#include "event/kernel.h"
#include "event/ring.h"

/* All zeros is closed, and then there are none. */
struct descendants {
    int fd;
    struct ring ring;
};

/* Call this before the process forks. If the kernel refuses, it stays closed. */
void descendants_open(struct descendants *descendants, const struct kernel *kernel, int pid);
void descendants_close(struct descendants *descendants);

/* Whether the process, or any that it started, has yet to exit. */
bool descendants_are_running(const struct descendants *descendants);
