/*
 * The inside of a `struct debug_info`, for this folder alone, and the attributes of its entries. Those are
 * found in supplementary files and packages too, where libdw cannot look, and damage to them gets a warning.
 */
#pragma once

#include "base/map.h"
#include "binary/dwarf/debug_info.h"
#include "binary/dwarf/debug_sections.h"
#include "binary/dwarf/line_table.h"
#include "binary/dwarf/owned_ranges.h"
#include "binary/dwarf/package.h"

/* A function, or a call that was inlined into the scope `parent`. */
struct die_scope {
    Dwarf_Die entry;
    uint32_t parent;
    bool described; /* the rest is known */
    uint32_t first_line, class_line;
    struct line_row call; /* without an address */
    const char *name;
};

struct debug_unit {
    Dwarf_Die entry; /* for a split unit, its skeleton */
    bool split, walked, lines_read;
    Dwarf *dwo; /* once it is open; libdw owns it */
    char *dwo_path;
    Dwarf_Die root; /* once it is walked: the entry that holds its scopes */
    struct line_table lines;
    VECTOR(struct die_scope) scopes;
    owned_ranges ranges;
};

struct debug_info {
    const struct image *image;
    struct warnings *warnings;
    bool keeps_mangled;
    bool is_damaged; /* and there has been a warning */
    struct debug_sections own, shared;
    struct image *package_image;
    struct package *package;
    struct line_sections line_sections;
    owned_ranges code; /* the executable sections */
    VECTOR(struct debug_unit) units;
    owned_ranges ranges;
    struct map texts; /* our readable copies, by the address of the original */
};

/* One fault often brings on many more, so only the first gets a warning. `entry` may be NULL. */
void entry_warn_damage(struct debug_info *info, Dwarf_Die *entry, const char *cause);
void entry_warn_libdw_error(struct debug_info *info, Dwarf_Die *entry);

/* Set in an attribute's name, to look in the entry's origins too. */
#define INHERITED (1U << 31)

const char *entry_string(struct debug_info *info, Dwarf_Die *entry, unsigned name);
Dwarf_Word entry_number(struct debug_info *info, Dwarf_Die *entry, unsigned name, Dwarf_Word absent);

/* A path as the compiler wrote it, made whole with the folder that it ran in. */
char *unit_whole_path(struct debug_info *info, struct debug_unit *unit, const char *path);
