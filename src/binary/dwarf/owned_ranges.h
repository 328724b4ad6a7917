/* Ranges of addresses that may overlap, each with the number of its owner. One thread at a time. */
#pragma once

#include "base/memory.h"
#include "binary/extent.h"

#define NO_OWNER UINT32_MAX

struct owned_range {
    uint64_t start, end;
    uint64_t reach; /* the furthest end of this range and all before it */
    uint32_t owner;
};

typedef VECTOR(struct owned_range) owned_ranges;

/* Call this after the last addition and before any search. */
void owned_ranges_finish(owned_ranges *ranges);

/* The first or the last owner whose range holds the address, or NO_OWNER. It narrows `extent`, if there is
 * one. */
uint32_t owned_ranges_find(const owned_ranges *ranges, uint64_t address, bool last,
                           struct lookup_extent *extent);
