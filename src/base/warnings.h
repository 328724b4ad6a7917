/* Warnings gathered for the user while work goes on. Any thread may add one. */
#pragma once

#include "base/table.h"
#include "base/thread.h"

/* All zeros is an empty list. */
struct warnings {
    pthread_mutex_t lock;
    struct table texts;
};

/* A warning that is already there is not added again. */
PRINTF_LIKE(2) void warnings_add(struct warnings *warnings, const char *format, ...);

/* Moves them to `out`, sorted so that their order does not depend on thread timing. */
void warnings_take(struct warnings *warnings, string_vector *out);

void warnings_free(struct warnings *warnings);
