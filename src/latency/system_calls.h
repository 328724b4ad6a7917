/* The names of system calls. One thread at a time. */
#pragma once

#include "arch/arch.h"
#include "base/memory.h"

/* All zeros is ready for use, with one architecture. */
struct system_calls {
    string_vector names; /* by number; NULL where there is none */
};

/* Returns NULL if it is not known. `arch` may be NULL. */
const char *system_calls_name(struct system_calls *calls, const struct arch *arch, int64_t number);
void system_calls_free(struct system_calls *calls);

/* Fails, with the nearest name, if the architecture has no such call. */
bool system_calls_check_name(const struct arch *arch, const char *name, struct error *err);
