/* Orders a profile's functions so that callees come before their callers, as far as recursion allows. */
#pragma once

#include "pgo/trie.h"

/* For each function, those of its contexts that have counts. There is at least one. */
typedef VECTOR(node_vector) function_vector;

/*
 * Calls that were made at most `cold` times are ignored, which keeps the order steady from run to run. The
 * caller frees the vectors.
 */
function_vector call_order_bottom_up(const struct trie *trie, uint64_t cold);
