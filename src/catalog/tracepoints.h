/*
 * The tracepoint formats that a recording carries, and the text of a tracepoint's fields.
 *
 * One thread owns a struct tracepoints. Several threads may each have their own.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define TRACEPOINTS_MAGIC "\027\010\104tracing"

/* Names a kernel address for a "%ps" field and gives the function's start, or returns NULL. */
typedef const char *tracepoints_namer(void *context, uint64_t address, uint64_t *start);

struct tracepoints;

/* Reads perf's "tracing data", which must outlive the result. `namer` may be NULL. */
struct tracepoints *tracepoints_parse(struct bytes data, tracepoints_namer *namer, void *context,
                                      struct error *err);
void tracepoints_free(struct tracepoints *tracepoints);

/* "system:name", or NULL. The caller frees it. */
char *tracepoints_name(struct tracepoints *tracepoints, uint64_t id);

/* Appends a sample's raw data as its tracepoint prints it. Returns false if the format is unknown. */
bool tracepoints_format(struct tracepoints *tracepoints, uint64_t id, struct bytes raw, struct buffer *out);
