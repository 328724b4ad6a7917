/* The symbols of a binary, from every place where ELF keeps them. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/warnings.h"
#include "binary/elf/image.h"
#include "binary/symbols/symbols.h"

/*
 * Fills `out` from the image, its MiniDebugInfo and `debug`, which may be NULL, and adds "name@plt" for
 * its PLT entries. Names point into the images or the arena. A module's symbols are offsets into its code.
 */
void elf_symbols_read(const struct image *image, const struct image *debug, symbol_table *out,
                      struct arena *arena, struct warnings *warnings);

/* A word that the loader fills in. */
struct elf_relocation {
    uint64_t slot, addend;
    const char *name; /* of its symbol, or NULL */
    bool is_for_plt;
};

typedef void elf_relocation_visitor(void *context, const struct elf_relocation *relocation);
void elf_symbols_each_relocation(const struct image *image, elf_relocation_visitor *visit, void *context);

/* Maps each slot that the loader fills with a function's address to that function's name. */
void elf_symbols_read_slots(const struct image *image, const symbol_table *symbols, struct map *slots);

/* An entry of a symbol table, as it stands there. */
struct elf_symbol {
    const char *name;
    uint64_t address, size;
    uint32_t index;
    uint8_t type, binding;
};

typedef VECTOR(struct elf_symbol) elf_symbol_vector;

/* Appends the defined symbols of ".symtab" or ".dynsym", and sorts by address. False if there is no table. */
bool elf_symbols_list(const struct image *image, const char *table, elf_symbol_vector *out);

/* The value of the symbol with this name, whatever its kind, or 0. */
uint64_t elf_symbols_value(const struct image *image, const char *name);
