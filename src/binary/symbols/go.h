/* The names in Go's binaries. */
#pragma once

#include "binary/elf/image.h"
#include "binary/symbols/symbols.h"

/* Appends the functions in the table that the runtime keeps even when stripped, from Go 1.18 on. */
void go_read_symbols(const struct image *image, symbol_table *out);
