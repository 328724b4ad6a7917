/*
 * A function that ends in a jump to another leaves no frame. This puts such frames back into a stack, where
 * the sampled branches allow only one chain of jumps between a call and the function that the stack has next.
 */
#pragma once

#include "pgo/counts.h"

struct tail_calls *tail_calls_new(const struct pgo_binary *binary, const struct pgo_counts *counts);
void tail_calls_free(struct tail_calls *tails);

/* Appends the positions of the jumps from a call to the function around `reached`, if they are certain. */
void tail_calls_between(struct tail_calls *tails, uint32_t call, uint32_t reached, u32_vector *out);
