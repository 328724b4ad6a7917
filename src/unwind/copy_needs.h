/* How much of their stack copies some samples needed, for whatever chooses the size of later copies. */
#pragma once

#include "base/macros.h"

#define COPY_NEEDS_SMALLEST (4 * KIB)
#define COPY_NEEDS_CLASSES 6

/* All zeros is none. */
struct copy_needs {
    uint64_t samples[COPY_NEEDS_CLASSES]; /* that needed up to 4 KiB, up to 8, and so on; the last is open */
};

static inline unsigned copy_needs_class(uint64_t bytes)
{
    unsigned index = 0;
    while (index + 1 < COPY_NEEDS_CLASSES && bytes > COPY_NEEDS_SMALLEST << index)
        index++;
    return index;
}

static inline void copy_needs_add(struct copy_needs *needs, uint64_t bytes)
{
    needs->samples[copy_needs_class(bytes)]++;
}

static inline uint64_t copy_needs_from(const struct copy_needs *needs, unsigned first_class)
{
    uint64_t count = 0;
    for (unsigned index = first_class; index < COPY_NEEDS_CLASSES; index++)
        count += needs->samples[index];
    return count;
}

static inline uint64_t copy_needs_total(const struct copy_needs *needs)
{
    return copy_needs_from(needs, 0);
}

/* The samples that a copy of that size would cut, if it is a power of two. */
static inline uint64_t copy_needs_above(const struct copy_needs *needs, uint64_t size)
{
    return copy_needs_from(needs, copy_needs_class(size) + 1);
}
