/* This kernel's tracepoints. */
#pragma once

#include "base/buffer.h"
#include "event/kernel.h"

/*
 * Returns a descriptor for the root of tracefs, or -1. Where it is not mounted, this makes a mount that
 * is attached nowhere, so no other process sees it and it ends with the descriptor.
 */
int tracefs_open(const struct kernel *kernel, struct error *err);

/* Appends "system:name" for each tracepoint that matches both globs. */
void tracefs_match(int tracefs, const char *system_glob, const char *name_glob, string_vector *names);

/* The number to put in an attr's config for "system:name", or -1. */
int64_t tracefs_id(int tracefs, const char *name);

/* Appends perf's "tracing data": the formats of the named tracepoints. */
bool tracefs_describe(int tracefs, const string_vector *names, struct buffer *out, struct error *err);
