/* Attributes counts to pseudo probes. A probe counts as often as all its copies together ran. */
#pragma once

#include "pgo/counts.h"
#include "pgo/probes.h"
#include "pgo/tree.h"

void by_probes_build(struct tree *tree, struct subject *subject, const struct probes *probes,
                     struct pgo_counts *counts, const struct context_limits *limits, bool infer_tail_calls);
