/* What the kernel does differently to a thread because it is traced, as far as all architectures agree. */
#pragma once

#include "base/macros.h"

/* The kernel's own: restart the call unless a handler runs, and then fail with EINTR. */
#define ERESTARTNOHAND 514

/* Whether being traced through this system call of the host makes no difference to it, and it comes back. */
bool tracing_spares_call(uint32_t number, uint64_t third_argument);

struct exec_arguments {
    uint64_t path, argv, envp;
};

/*
 * For a 64-bit thread that is stopped at an exec: whether the program has lost privileges to the tracing, and
 * can be started again with these.
 */
bool tracing_spoiled_exec(int tid, uint64_t stack_pointer, struct exec_arguments *out);
