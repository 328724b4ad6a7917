/* An executable and its libraries, in which to find functions by name. One thread at a time. */
#pragma once

#include "base/error.h"
#include "binary/dwarf/unwind_ranges.h"
#include "binary/object.h"
#include "binary/symbols/clone_suffix.h"
#include "binary/symbols/elf_symbols.h"

struct program_file {
    struct image *image;
    struct object *object; /* owns the image */

    /* Once it has been read. */
    bool is_read;
    symbol_table functions, go_functions;
    struct unwind_ranges ranges;
    elf_symbol_vector names; /* with every alias */
    struct map slots;        /* see elf_symbols_read_slots() */
    struct arena arena;

    bool has_sought_locations;
    struct debug_info *locations;
};

/* Its files are in the order in which the loader looks for a name. */
struct program {
    struct objects *objects;
    VECTOR(struct program_file *) files;
};

void program_open(struct program *program, struct warnings *warnings);
void program_close(struct program *program);

/* Takes over the image, and passes over one that it has already. */
void program_add(struct program *program, struct image *image);

/* Reads a file's symbols, unless that has been done. */
void program_read_file(struct program_file *file);

/* Its debug information with the location lists, or NULL. */
struct debug_info *program_locations(struct program_file *file);

/* The function or the unwind range around an address, or NULL. */
const struct symbol *program_code_around(struct program_file *file, uint64_t address);

/* A function, or one of its clones or fragments. */
struct piece {
    const char *name; /* as the file has it */
    uint64_t address;
    enum clone_kind kind;
    bool is_ifunc; /* it only chooses the real function, when the program starts */
};

typedef VECTOR(struct piece) piece_vector;

/*
 * Finds the first file that defines a function, and appends its pieces, of every overload and instance. The
 * name may be mangled, or lack its parameters, its template arguments, or its scope if that leaves no doubt.
 */
struct program_file *program_find(struct program *program, const char *name, piece_vector *pieces,
                                  struct error *err);

/* The same for the exact name of an exported function, without an error. */
struct program_file *program_find_export(struct program *program, const char *name, size_t length,
                                         piece_vector *pieces);
