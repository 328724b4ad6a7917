/*
 * llvm-profgen's unsymbolized profile. Each context, in brackets if there are any, is followed by the number
 * of its ranges, "FIRST-LAST:COUNT" for each, the number of its branches, and "FROM->TO:COUNT" for each.
 * Addresses are hexadecimal, from the page where the first executable segment starts.
 */
#pragma once

#include "base/buffer.h"
#include "pgo/counts.h"

void unsymbolized_write(const struct subject *subject, const struct pgo_counts *counts, struct buffer *out);

/* Whether the text has contexts. */
bool unsymbolized_has_contexts(const char *text);

/* Adds to `counts`, cutting the text up in place. Contexts are dropped if `counts` has none. */
bool unsymbolized_read(struct subject *subject, char *text, struct pgo_counts *counts, struct error *err);
