/*
 * A .dwp file: the split units of a binary in one package, in DWARF 5's form or in GNU's for DWARF 4. One
 * thread at a time.
 *
 * libdw reads packages only from 0.191 on, and only by looking for the file itself. So each unit is given to
 * it as a small file of its own, for walking the entries. What needs the skeleton or the package's shared
 * sections is looked up here: strings, addresses and ranges.
 */
#pragma once

#include "binary/dwarf/debug_sections.h"

struct package;
struct package_unit;

/* What the binary itself holds for a split unit. */
struct skeleton {
    bool is_gnu; /* DWARF 4's */
    uint64_t id;
    uint64_t base;          /* the address that its ranges are relative to */
    struct bytes addresses; /* its part of .debug_addr */
    struct bytes ranges;    /* its part of .debug_ranges, in DWARF 4 */
};

/* The image must outlive the package. */
struct package *package_open(struct image *image, struct error *err);
void package_close(struct package *package);

/* Opens a unit, which lasts as long as the package, and sets `root` to its first entry. */
struct package_unit *package_open_unit(struct package *package, const struct skeleton *skeleton,
                                       Dwarf_Die *root, struct error *err);

/* The open unit that an entry or attribute of `cu` is in, or NULL. So may `package` be. */
const struct package_unit *package_unit_of(const struct package *package, Dwarf_CU *cu);

/* Like dwarf_formstring(). */
const char *package_string(const struct package_unit *unit, Dwarf_Attribute *attribute);

/* Appends the start and the end of each address range of an entry. Returns false if they are damaged. */
bool package_ranges(const struct package_unit *unit, Dwarf_Die *entry, u64_vector *bounds);
