/* The passes that make a finished profile smaller, or put it in the shape that a compiler wants. */
#pragma once

#include "pgo/probes.h"
#include "pgo/trie.h"

/* Runs those that are asked for: the pre-inliner, merging and trimming what is cold, and nesting. */
void reshape_profile(struct trie *trie, struct pgo_binary *binary, const struct probes *probes,
                     const struct pgo_options *options);
