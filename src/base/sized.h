/*
 * Structs that start with their own size, so that callers built against any version of a header can pass
 * them.
 */
#pragma once

#include "base/macros.h"

#include <string.h>

/* Zero-extends a shorter struct. Fails if a longer one uses members that we do not know. */
static inline bool sized_copy(void *to, size_t size, const void *from, size_t from_size)
{
    for (size_t i = size; i < from_size; i++)
        if (((const char *)from)[i])
            return false;
    memset(to, 0, size);
    memcpy(to, from, MIN(size, from_size));
    return true;
}

/* The same for options whose first member is their size. NULL is all zeros. */
static inline bool sized_take_options(void *to, size_t size, const size_t *options)
{
    if (!options)
        return sized_copy(to, size, "", 0);
    return *options >= sizeof *options && sized_copy(to, size, options, *options);
}
