/* Estimates how often basic blocks ran from sampled addresses, for samples that have no branch records. */
#pragma once

#include "pgo/counts.h"

/* Makes ranges and calls from counts->addresses. */
void estimate_from_addresses(struct pgo_counts *counts, const struct pgo_binary *binary);

/* Appends where basic blocks start in an extent, and where its branches lead, in no order. */
void blocks_find_starts(const struct code *code, struct extent extent, u32_vector *starts);
void blocks_sort_starts(u32_vector *starts);
