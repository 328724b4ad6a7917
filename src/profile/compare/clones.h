/* A compiler's clones of a function, such as "f.constprop.0" and "f.cold", and its versions, such as "f@@V2".
 */
#pragma once

#include "profile/compare/comparison.h"

/* Cuts such suffixes off a name. `known` has every name of the profile. */
void clones_cut_suffixes(char *name, const struct table *known);

/* Makes each clone and version in an only side one with its function. Overloads stay apart. */
void clones_join(struct comparison *comparison);
