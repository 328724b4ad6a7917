/* Warnings gathered for the user while work goes on. Any thread may add one. */
#pragma once

#include "base/table.h"
#include "base/thread.h"

/* All zeros is an empty list. */
struct notes {
    pthread_mutex_t lock;
    struct table texts;
};

/* A note that is already there is not added again. */
PRINTF_LIKE(2) void notes_add(struct notes *notes, const char *format, ...);

/* Moves the notes to `out`, sorted so that their order does not depend on thread timing. */
void notes_take(struct notes *notes, string_vector *out);

void notes_free(struct notes *notes);
