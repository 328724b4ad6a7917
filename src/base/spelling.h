/* Finding what a mistyped word was meant to be. */
#pragma once

#include "base/macros.h"

struct spelling {
    const char *typed;
    const char *nearest; /* the best candidate so far, or NULL if none is near enough to suggest */
    size_t distance;
};

/* Case is ignored. `candidate` must outlive the result. */
void spelling_consider(struct spelling *spelling, const char *candidate);
