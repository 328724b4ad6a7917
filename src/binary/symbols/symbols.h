/* Named address ranges, which may nest or take each other's place over time. One thread at a time. */
#pragma once

#include "base/memory.h"
#include "binary/extent.h"

struct symbol {
    uint64_t start, end;
    uint64_t since;   /* JIT code: when it was loaded, or its place in the map */
    const char *name; /* NULL until someone has named an unwind range */
    bool readable;    /* the name has been through the demangler */
    bool range_only;  /* it stands for an unwind range, and its name is made up */

    /* Not 0 for JavaScript: a hash of where the function is defined, so the same for all its machine code. */
    uint32_t definition;

    /* Of the block of symbols that ends with this one: the furthest end, and the range of `since`. */
    uint64_t reach, oldest, newest;
};

typedef VECTOR(struct symbol) symbol_table;

/* Call this after the last addition and before any search. Symbols do not move afterwards. */
void symbols_finish(symbol_table *symbols);

/* The innermost symbol around an address, or NULL. */
struct symbol *symbols_find(const symbol_table *symbols, uint64_t address);

/* The same for an extent's address. It narrows the extent. */
struct symbol *symbols_find_extent(const symbol_table *symbols, struct lookup_extent *extent);

/* Of the symbols around an address, the one that was loaded last by `time`, or NULL. */
struct symbol *symbols_find_latest(const symbol_table *symbols, uint64_t address, uint64_t time);
