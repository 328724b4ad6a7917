/* Passes over a finished tree that make the profile smaller, or put it in the shape that a compiler wants. */
#pragma once

#include "pgo/tree.h"

struct cold_rules {
    uint64_t threshold; /* a total below this is cold */
    bool merge;         /* cold contexts are summed by their innermost `depth` frames */
    bool trim;          /* what is cold even then is dropped */
    uint64_t depth;
};

void reshape_cold(struct tree *tree, const struct cold_rules *cfi);

/* Turns contexts into inlined callees. One whose caller has no counts joins its function's own profile. */
void reshape_nest(struct tree *tree);

/* Drops the initialisers that each C++ file has under the same name, since their sum fits none of them. */
void reshape_drop_namesakes(struct tree *tree);
