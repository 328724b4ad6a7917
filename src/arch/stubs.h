/* Memory for the bits of code in which an evaluator has this CPU run one instruction of another program. */
#pragma once

#include "base/error.h"

#include <ucontext.h>

/* One piece of memory, seen twice, so that none is both writable and executable. */
struct stubs {
    uint8_t *writable, *executable;
    size_t size;
};

/* If the fault is that of a stub which this thread is running, moves past it and returns true. */
typedef bool stubs_recover(mcontext_t *context);

/* It installs handlers for SIGILL, SIGFPE and SIGSEGV. Close the stubs even if it fails. */
bool stubs_open(struct stubs *stubs, size_t size, stubs_recover *recover, struct error *err);
void stubs_close(struct stubs *stubs);
