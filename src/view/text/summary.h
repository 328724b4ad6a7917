/* What a recording says about itself, in perf's words: `report --header-only` and `report --stats`. */
#pragma once

#include "input/totals.h"

void summary_add_header(struct buffer *out, const struct recording *recording);

/* The records must have been read. */
void summary_add_stats(struct buffer *out, const struct totals *counts, const struct events *events);
