/* Call trees drawn as perf draws them. */
#pragma once

#include "base/buffer.h"
#include "profile/trees.h"

/* Appends the tree under a row, if it has one. Shares are of `total`, and `weight` is the row's own. */
void tree_text_add(struct buffer *out, const struct forest *forest, const struct row *row, uint64_t weight,
                   uint64_t total);
