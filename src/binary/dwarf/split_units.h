/* Finds the other half of a skeleton unit, in a package or a .dwo file. For debug_info.c. */
#pragma once

#include "binary/dwarf/entries.h"

/* Gives the entry that holds the unit's scopes, or warns that inline frames are missing. */
bool split_unit_open(struct debug_info *info, struct debug_unit *unit, Dwarf_Die *root);
