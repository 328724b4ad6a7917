/* What mlockall() means for the memory that libringside maps. All of it is signal-safe. */
#pragma once

#include "base/macros.h"

enum memlock_mode {
    MEMLOCK_NONE,
    MEMLOCK_ON_FAULT, /* MCL_FUTURE with MCL_ONFAULT */
    MEMLOCK_RESIDENT  /* MCL_FUTURE */
};

/*
 * Maps private zeros, of at most a page, or returns NULL. That shows how the program has new mappings locked.
 */
void *memlock_map_private(size_t size, enum memlock_mode *mode);

/*
 * Treats an unlocked mapping as `mode` asks. Under RLIMIT_MEMLOCK it is faulted in but not locked, since the
 * program may need the whole limit for itself.
 */
void memlock_apply(const uint8_t *memory, size_t size, enum memlock_mode mode);

/*
 * mlockall(MCL_CURRENT) fails if the whole address space is over RLIMIT_MEMLOCK. Returns that limit if the
 * executable imports mlockall() and is bound by it, and otherwise UINT64_MAX.
 */
uint64_t memlock_address_space_limit(void);
