/* The symbols of a binary, from every place where ELF keeps them. */
#pragma once

#include "base/arena.h"
#include "binary/image.h"
#include "binary/symbols.h"

/*
 * Fills `out` from the image, its MiniDebugInfo and `debug`, which may be NULL, and adds "name@plt" for
 * its stubs. Names point into the images or the arena. A module's symbols are offsets into its code.
 */
void elf_symbols_read(const struct image *image, const struct image *debug, symbol_table *out,
                      struct arena *arena);

/* The value of the symbol with this name, whatever its kind, or 0. */
uint64_t elf_symbols_value(const struct image *image, const char *name);
