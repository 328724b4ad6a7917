/* Whether a function is the one that a user has typed the name of. */
#pragma once

#include "base/buffer.h"

enum likeness {
    LIKENESS_NONE,
    LIKENESS_SHORTENED, /* but for its namespace or template arguments */
    LIKENESS_SAME,      /* but for a version or a compiler's suffix, as in "f.cold" */
};

enum likeness likeness_of(const char *name, const char *typed);
