/* The addresses around one, for all of which a lookup would give the same answer. */
#pragma once

#include "base/macros.h"

/* What a view tells addresses in code apart by. */
enum granularity {
    GRANULARITY_ADDRESS,
    GRANULARITY_INLINED_CALL,
    GRANULARITY_SYMBOL
};

struct lookup_extent {
    uint64_t address;
    uint64_t start, end;
};

/* A lookup calls this with each boundary that it compares the address with. `extent` may be NULL. */
static inline void extent_stop_at(struct lookup_extent *extent, uint64_t boundary)
{
    if (!extent)
        return;
    if (boundary <= extent->address)
        extent->start = MAX(extent->start, boundary);
    else
        extent->end = MIN(extent->end, boundary);
}
