/*
 * The tracepoint formats that a recording carries, and the text of a tracepoint's fields.
 *
 * libtraceevent crashes on some damaged formats, so each is first tried in a forked child, and so is any
 * sample that catalog/print_format.h cannot vouch for.
 *
 * One thread owns a struct tracepoints. Several threads may each have their own.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/memory.h"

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

/* Where a field lies in a sample's raw data. One that is absent has size 0, and reads as 0 or as no text. */
struct tracepoint_field {
    uint16_t offset, size;
    bool is_signed;
    bool points_to_text;    /* a __data_loc */
    bool is_text, is_array; /* the latter if it is of anything but characters; with neither, it is a number */
    bool is_hex;            /* a pointer, or a number that its tracepoint prints so */
};

/* Appends the names of a tracepoint's own fields, in order. */
void tracepoints_field_names(struct tracepoints *tracepoints, uint64_t id, string_vector *names);

struct tracepoint_field tracepoints_field(struct tracepoints *tracepoints, uint64_t id, const char *name);

/* Any thread may call these. The text has no NUL. */
int64_t tracepoint_field_number(struct tracepoint_field field, struct bytes raw);
struct bytes tracepoint_field_text(struct tracepoint_field field, struct bytes raw);
