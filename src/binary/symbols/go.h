/* What is particular to Go's binaries. */
#pragma once

#include "binary/dwarf/cfi.h"
#include "binary/symbols/symbols.h"

/* Appends the functions in the table that the runtime keeps even when stripped, from Go 1.18 on. */
void go_read_symbols(const struct image *image, symbol_table *out);

/* Returns the rule for an address in `function`, corrected: it may be another one in the arena, or NULL. */
const struct frame_rule *go_correct_rule(const struct frame_rule *rule, const char *function,
                                         const struct image *image, struct arena *arena);
