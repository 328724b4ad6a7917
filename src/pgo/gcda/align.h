/*
 * Lays the machine code of one copy of a function over its flow graph, and adds its counts to the arcs.
 *
 * Each stop gets a block, and each leg takes the likeliest route between the blocks of its ends. So code that
 * gcc copied adds up by itself, and a test that it removed goes the way that leads on.
 */
#pragma once

#include "pgo/gcda/route.h"

typedef VECTOR(struct stop *) stop_vector;

/* The entry must come first. This sets each stop's sources, block and home, and each move's arc. */
void align_stops(struct gcov_function *function, const stop_vector *stops, struct block_search *search);
