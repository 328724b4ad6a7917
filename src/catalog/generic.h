/* The events that the kernel names on every CPU: hardware, cache and software ones. */
#pragma once

#include "base/memory.h"
#include "event/abi.h"

/* Sets the type and config for a name or one of its aliases. */
bool generic_lookup(const char *name, struct perf_event_attr *attr);

/* The same for "r" and a hexadecimal code. */
bool generic_lookup_raw(const char *name, struct perf_event_attr *attr);

/* Appends the names of all events of a PERF_TYPE_*. */
void generic_list(uint32_t type, string_vector *names);

/* What perf calls an event whose recording does not name it. The caller frees the result. */
char *generic_describe(const struct perf_event_attr *attr);
