/* The words for things that several views show. All of it is safe to print. */
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

/* A function's name, with " (inlined)" if it was, or else its address. */
void describe_function(struct buffer *out, const struct function *function);

/* Where a load or store was served from, as perf words it: "L1 or L1 hit". */
void describe_memory_level(struct buffer *out, uint64_t data_source);

/* All of a data source, as in `perf script`: "|OP LOAD|LVL ...". */
void describe_data_source(struct buffer *out, uint64_t data_source);

/* "1.25 s", "480 ms" */
void describe_duration(struct buffer *out, uint64_t nanoseconds);

/* "12.5 MB" */
void describe_size(struct buffer *out, uint64_t bytes);
