/* The likeliest route through a flow graph for a leg of machine code, judged by the lines that it runs. */
#pragma once

#include "pgo/gcda/search.h"

#define NO_ARC UINT32_MAX

enum stop_kind {
    STOP_CALL, /* or all the code of a call that was inlined late */
    STOP_TEST,
    STOP_INDIRECT_JUMP,
    STOP_ENTRY,
    STOP_EXIT,
};

/* A leg, as one copy of a function sees it. */
struct move {
    struct stop *from, *to;
    uint64_t count;
    line_set lines; /* those of the function's that it runs */
    uint32_t arc;   /* by which it leaves its block, or NO_ARC if any will do */
};

struct stop {
    enum stop_kind kind;
    file_line line;
    VECTOR(struct move) moves;     /* from it */
    VECTOR(struct stop *) sources; /* those with a move to it */
    uint32_t block;                /* or NO_BLOCK, until it is placed */
    uint32_t home;                 /* the first block that suits it best, or NO_BLOCK if none suits it */
};

struct router {
    const struct gcov_function *function;
    struct block_search *search;
    u32_vector avoided; /* arcs to go round, where that is cheap */
};

/* It may pass through its last block before it ends there, as in a loop whose first test is gone. */
struct route {
    uint64_t cost;
    uint32_t block;    /* where it ends, or NO_BLOCK if no route is likely */
    uint32_t arc;      /* its last, or NO_ARC if it stays in the block where it starts */
    uint32_t previous; /* the block before that, to which the search holds the rest; or NO_BLOCK */
};

/* Whether a block has the stop's line, and can hold a stop of its kind. */
bool stop_suits(const struct stop *stop, const struct gcov_block *block);
uint64_t stop_cost(const struct stop *stop, const struct gcov_block *block);
uint32_t stop_find_home(const struct stop *stop, const struct gcov_function *function);

/* From a placed stop, by `arc` or else by any, to the next stop's block or else the best one for it. */
struct route route_find(const struct router *router, const struct move *move, uint32_t arc);
