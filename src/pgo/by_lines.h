/* Attributes counts to source lines. A line counts as often as the most frequent of its instructions ran. */
#pragma once

#include "pgo/counts.h"
#include "pgo/tree.h"

void by_lines_build(struct tree *tree, struct subject *subject, struct pgo_counts *counts);

/* Raises each of a node's lines to the number of calls that were made from it. */
void by_lines_count_calls(struct node *node);
