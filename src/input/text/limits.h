/* The limits that every reader of text enforces. Any thread may call these. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

/* Of a line, or of all the lines of a sample, without the last one's ending. */
#define TEXT_MAX_SAMPLE (64 * MIB)

/* The line that follows a sample shows where it ends, so a reader may have to hold both. */
#define TEXT_MAX_BLOCK (2 * TEXT_MAX_SAMPLE + MIB)

bool text_limits_check_sample(size_t size, struct error *err);
bool text_limits_check_frames(size_t count, struct error *err);

/* For text that has no samples, and is read whole. */
bool text_limits_check_lines(const char *text, struct error *err);

/* For a block that starts at `line` and holds no whole sample yet: whether it is worth reading on. */
bool text_limits_check_block(struct bytes block, uint64_t line, struct error *err);

/* How much more to read into such a block. It doubles, so that searching it again costs no more than once. */
static inline size_t text_limits_next_read(size_t size, size_t block_size)
{
    return MAX(block_size, MIN(size, TEXT_MAX_BLOCK - size));
}
