/* Whether more training would change a profile, judged by how alike the two halves of the input are. */
#pragma once

#include "pgo/counts.h"

struct halves_slice {
    u32_vector counts;
    uint64_t weight; /* their sum */
};

/* All inputs so far, in a few slices. All zeros is an empty one. */
struct halves {
    struct range_ids ranges;
    VECTOR(struct halves_slice) slices;
};

/* Appends one input, from the rings of all workers, and clears those. */
void halves_add_input(struct halves *halves, struct slice_ring *const *rings, size_t count);

/*
 * The overlap of the halves' block counts, from 0 to 1: the sum over all blocks of the lesser of its two
 * shares, as in `llvm-profdata overlap`. Returns false if the input cannot be cut near its middle.
 */
bool halves_overlap(const struct halves *halves, const struct pgo_binary *binary, bool by_address,
                    double *overlap);

void halves_free(struct halves *halves);
