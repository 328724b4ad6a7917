/*
 * What LLVM needs of a profile from a build without discriminators, such as one with plain -g.
 *
 * The build that uses a profile always has them. It finds nothing for the later blocks and calls of a line,
 * and so loses the counts of all that was inlined at such a call.
 */
#pragma once

#include "pgo/trie.h"

/* Of a profile by lines. */
bool discriminators_are_missing(const struct trie *trie);

/* For one without contexts. */
void discriminators_do_without(struct trie *trie);
