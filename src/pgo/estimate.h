/* Guesses how often code ran from where time was spent, for samples that have no branch records. */
#pragma once

#include "pgo/counts.h"

/* Makes ranges and calls from counts->addresses. */
void estimate_from_addresses(struct pgo_counts *counts, const struct subject *subject);

/* Appends where basic blocks start in an extent, and where its branches lead, in no order. */
void blocks_find_starts(const struct code *code, struct extent extent, u32_vector *starts);
void blocks_sort_starts(u32_vector *starts);
