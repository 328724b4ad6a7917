/* Writes gcc's .gcda files. */
#pragma once

#include "base/buffer.h"
#include "pgo/gcda/notes.h"

void counters_write(const struct gcov_unit *unit, uint64_t greatest_count, struct buffer *out);

/* Whether the start of a .gcda file is that of one that counters_write() made. */
bool counters_are_ours(struct bytes start);
