/* What `diff` and `flame` share: reading inputs into the sides of a set of calls. */
#pragma once

#include "cli/inputs.h"
#include "profile/calls.h"

/* Reads the inputs of `reading` as one side. `event` may be NULL. */
bool comparison_read(struct inputs *inputs, const char *event, enum side side, struct calls *calls,
                     struct error *err);

/* Reads `path` as the old side, with the options of a reading that has not been read yet. */
bool comparison_read_old(const struct inputs *like, const char *path, const char *event, struct calls *calls,
                         struct error *err);
