/*
 * Makes a tracepoint's "print fmt" fit for libtraceevent, which follows it wherever it leads: it divides by
 * zero, and reads as many bytes as a sample claims to have. Any thread may call these.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#include <event-parse.h>

/* libtraceevent must be given a sample in a buffer of this size, with zeros after it. */
#define PRINT_FORMAT_BUFFER_SIZE (4 * (size_t)UINT16_MAX)

/* Appends a format, with __print_dynamic_array() of bytes, which libtraceevent lacks, in terms that it has.
 */
void print_format_translate(struct bytes format, struct buffer *out);

/* Whether no number can be padded to gigabytes. */
bool print_format_has_modest_widths(const struct tep_event *event);

/*
 * Whether each divisor, length and index is known to be harmless for a sample. If so with no bytes, it is so
 * for every sample.
 */
bool print_format_is_safe(const struct tep_event *event, struct bytes raw);
