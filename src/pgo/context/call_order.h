/* Orders a profile's functions so that callers come before their callees, as far as recursion allows. */
#pragma once

#include "pgo/tree.h"

typedef VECTOR(const struct name *) name_vector;

/* Calls that were made at most `cold` times are ignored, which keeps the order steady from run to run. */
void call_order_find(const struct tree *tree, uint64_t cold, name_vector *out);
