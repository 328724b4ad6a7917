/* The CPU vendors' own event names, from libpfm4. Call from one thread only. */
#pragma once

#include "base/memory.h"

struct vendor_code {
    uint32_t type;
    uint64_t config, config1, config2;
};

/* Encodes a name such as "inst_retired.any_p", if this CPU has it. */
bool vendor_lookup(const char *name, struct vendor_code *code);

/* Appends the names of this CPU's events. */
void vendor_list(string_vector *names);
