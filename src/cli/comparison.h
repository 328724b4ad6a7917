/* What `diff` and `flame` share: reading inputs into the sides of a comparison. */
#pragma once

#include "cli/inputs.h"
#include "profile/compare/comparison.h"

/* Reads the inputs as one side. `event` may be NULL. */
bool comparison_read(struct inputs *inputs, const char *event, enum side side, struct comparison *comparison,
                     struct error *err);

/* Reads `path` as the old side, with the options of inputs that have not been read yet. */
bool comparison_read_old(const struct inputs *like, const char *path, const char *event,
                         struct comparison *comparison, struct error *err);
