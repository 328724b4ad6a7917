/*
 * Packs records into COMPRESSED records. One thread at a time.
 *
 * Like perf, it keeps one zstd frame open from batch to batch, so a stack that was seen a while ago costs a
 * few bytes. Each batch is flushed, and can be read without those that follow it.
 */
#pragma once

#include "base/buffer.h"

/* Even if it does not shrink, this much fits in one record. */
#define COMPRESSOR_SLICE (60 * KIB)

/* Set the level, and zero the rest. */
struct compressor {
    int level;
    struct ZSTD_CCtx_s *context;
};

/* Appends to `out`. */
void compressor_add(struct compressor *compressor, struct bytes records, struct buffer *out);

/* The same, and ends the frame. There must be records, since perf refuses what unpacks to nothing. */
void compressor_end(struct compressor *compressor, struct bytes records, struct buffer *out);

void compressor_free(struct compressor *compressor);
