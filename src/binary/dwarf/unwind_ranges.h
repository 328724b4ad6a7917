/* Where a binary's functions start and end, by its CFI. Stripping leaves .eh_frame in place. */
#pragma once

#include "binary/elf/image.h"
#include "binary/symbols/symbols.h"

/* Fills `out` with a nameless symbol for each range in .eh_frame. */
void unwind_ranges_read(const struct image *image, symbol_table *out);

/* The same for the plain contents of the image's .debug_frame. Returns false if that is damaged. */
bool unwind_ranges_read_debug(const struct image *image, struct bytes debug_frame, symbol_table *out);
