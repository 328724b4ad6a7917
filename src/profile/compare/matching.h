/* Makes the two sides of a comparison speak of the same functions, in the same unit. */
#pragma once

#include "base/warnings.h"
#include "profile/compare/comparison.h"

/*
 * Merges the functions that differ only by what a build does to their names, or by their binary's name. Fails
 * if the sides measure different things.
 */
bool matching_apply(struct comparison *comparison, struct warnings *warnings, struct error *err);
