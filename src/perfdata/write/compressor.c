#include "perfdata/write/compressor.h"

#include "base/memory.h"
#include "event/sideband.h"
#include "perfdata/format.h"

#include <zstd.h>

/* 2 MiB, which is two seconds of a compiler's stacks. Each reader needs as much memory. */
#define WINDOW_LOG 21

/* From this level on, zstd's own tables would take from 10 to 600 MB for a frame of unknown length. */
#define FIRST_LARGE_LEVEL 9
#define LARGEST_TABLE_LOG 20

static void start(struct compressor *compressor)
{
    ZSTD_CCtx *context = compressor->context = ZSTD_createCCtx();
    if (!context)
        memory_exhausted(COMPRESSOR_SLICE);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, compressor->level);
    ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, WINDOW_LOG);
    if (compressor->level < FIRST_LARGE_LEVEL)
        return;
    ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, LARGEST_TABLE_LOG);
    ZSTD_CCtx_setParameter(context, ZSTD_c_chainLog, LARGEST_TABLE_LOG);
}

static void add_slice(struct compressor *compressor, ZSTD_inBuffer slice, ZSTD_EndDirective directive,
                      struct buffer *out)
{
    size_t begin = sideband_begin(out, FORMAT_RECORD_COMPRESSED, 0), room = UINT16_MAX - RECORD_HEADER_SIZE;
    ZSTD_outBuffer packed = {buffer_room(out, room), room, 0};
    /* There is room for it all, so only an allocation can fail. */
    if (ZSTD_compressStream2(compressor->context, &packed, &slice, directive) != 0)
        memory_exhausted((size_t)1 << WINDOW_LOG);
    out->size += packed.pos;
    sideband_end(out, begin);
}

static void add_slices(struct compressor *compressor, struct bytes records, ZSTD_EndDirective last,
                       struct buffer *out)
{
    if (!compressor->context)
        start(compressor);
    for (size_t at = 0; at < records.size; at += COMPRESSOR_SLICE) {
        ZSTD_inBuffer slice = {records.data + at, MIN(records.size - at, COMPRESSOR_SLICE), 0};
        add_slice(compressor, slice, at + slice.size == records.size ? last : ZSTD_e_flush, out);
    }
}

void compressor_add(struct compressor *compressor, struct bytes records, struct buffer *out)
{
    add_slices(compressor, records, ZSTD_e_flush, out);
}

void compressor_end(struct compressor *compressor, struct bytes records, struct buffer *out)
{
    add_slices(compressor, records, ZSTD_e_end, out);
}

void compressor_free(struct compressor *compressor)
{
    ZSTD_freeCCtx(compressor->context);
    compressor->context = NULL;
}
