/*
 * Attributes the counts of ranges and branches to source lines, or to pseudo probes if the binary has them.
 *
 * A line counts as often as the most frequent of its instructions ran, and a probe as often as all its copies
 * together did.
 */
#pragma once

#include "pgo/counts.h"
#include "pgo/probes.h"
#include "pgo/trie.h"

void attribute_counts(struct trie *trie, struct pgo_binary *binary, const struct probes *probes,
                      struct pgo_counts *counts, const struct pgo_options *options);
