/*
 * Decides, with the whole program in view, which contexts the compiler should inline. Every other context is
 * merged into its function's own profile, which a compiler that sees one module at a time could not do.
 */
#pragma once

#include "pgo/probes.h"
#include "pgo/trie.h"

/* A call made at most `cold` times must cost nothing; one made `hottest` times may cost the most. */
void preinliner_run(struct trie *trie, struct pgo_binary *binary, const struct probes *probes, uint64_t cold,
                    uint64_t hottest);
