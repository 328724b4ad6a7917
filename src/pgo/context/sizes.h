/*
 * How many bytes of code each function took in the profiled build, on its own and wherever it was inlined.
 * They are kept in a tree that runs from callees to callers, with a size as a node's total.
 */
#pragma once

#include "pgo/probes.h"
#include "pgo/tree.h"

/* Measures the functions that are marked as sampled. */
void sizes_measure(struct tree *sizes, struct subject *subject, const struct probes *probes);

/* The size of the copy that has the most of a profile node's context in common with it. */
uint64_t sizes_find(const struct tree *sizes, const struct node *context);
