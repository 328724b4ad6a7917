/* Dijkstra's search over a function's blocks. The caller says which arcs it follows, and at what cost. */
#pragma once

#include "base/heap.h"
#include "pgo/gcda/notes.h"

#define NO_BLOCK UINT32_MAX

/* The cheapest known way into a block. */
struct block_visit {
    uint64_t cost;
    uint32_t previous; /* a block, or NO_BLOCK at the start of a path */
    uint32_t arc;
    uint64_t round;
};

/* All zeros is ready to start. */
struct block_search {
    VECTOR(struct block_visit) visits; /* by block */
    heap_vector frontier;
    uint64_t round;
};

void search_start(struct block_search *search, const struct gcov_function *function);
void search_free(struct block_search *search);

void search_offer(struct block_search *search, uint32_t block, struct block_visit way);

/* The cheapest block that has not had its turn, or NO_BLOCK. */
uint32_t search_next(struct block_search *search);

/* Steps back along the path to a block. */
#define search_each_back(block, search, last) \
    for (uint32_t block = (last); block != NO_BLOCK; block = (search)->visits.items[block].previous)
