/* Reads another process's memory without stopping it. That takes the right to trace it. Any thread may. */
#pragma once

#include "base/macros.h"

#include <sys/uio.h>

/* Stops at the first page that cannot be read, and returns how many bytes it copied. */
static inline size_t remote_memory_read(int32_t tid, uint64_t address, void *to, size_t size)
{
    struct iovec here = {to, size}, there = {(void *)(uintptr_t)address, size};
    ssize_t done = process_vm_readv(tid, &here, 1, &there, 1, 0);
    return done < 0 ? 0 : (size_t)done;
}
