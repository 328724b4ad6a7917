/* From a probe's argument, and the place of its value, to a field in the kernel's syntax. Any thread. */
#pragma once

#include "base/buffer.h"
#include "binary/fetch.h"
#include "catalog/probe.h"

/* What follows "retval" in an argument's value; or NULL if it is another value. */
const char *field_result_members(const struct probe_argument *argument);

/* Applies the argument's loads and its type. Fails if the fetch then has no type. */
bool field_complete(struct fetch *fetch, const struct probe_argument *argument, struct error *err);

/* Appends " NAME=PLACE:TYPE". A name that is taken gets a "_", and a fetch without a place reads nothing. */
void field_add(struct buffer *fields, const char *name, const struct fetch *fetch);
