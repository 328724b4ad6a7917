/* Where a binary's functions start and end, by .eh_frame. Stripping leaves this in place. */
#pragma once

#include "binary/image.h"
#include "binary/symbols.h"

/* Fills `out` with a nameless symbol for each range. */
void unwind_ranges_read(const struct image *image, symbol_table *out);
