/*
 * llvm-profgen's unsymbolized profile. Each context, in brackets if there are any, is followed by the number
 * of its ranges, "FIRST-LAST:COUNT" for each, the number of its branches, and "FROM->TO:COUNT" for each.
 * Addresses are hexadecimal, from the page where the first executable segment starts.
 */
#pragma once

#include "base/buffer.h"
#include "pgo/counts.h"

void unsymbolized_write(const struct pgo_binary *binary, const struct pgo_counts *counts, struct buffer *out);

/* Adds to `counts`, cutting the text up in place. The first text decides whether there are contexts. */
bool unsymbolized_read(struct pgo_binary *binary, char *text, bool wants_contexts, struct pgo_counts *counts,
                       struct error *err);
