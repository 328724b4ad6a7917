/*
 * Walks perf.data's records once: checks their framing, decompresses, queues side-band for the process
 * model, and cuts the rest into chunks. One thread at a time.
 */
#pragma once

#include "perfdata/read/chunk.h"
#include "perfdata/read/readahead.h"
#include "perfdata/read/recording.h"
#include "perfdata/read/stitch.h"

struct splitter {
    struct recording *recording;
    struct chunk_store *store;
    chunk_vector made;  /* finished chunks, for the caller to take */
    uint64_t watermark; /* every record up to this time is in a finished chunk */
    bool by_position;   /* there are no timestamps, so a record's position stands for its time */
    bool finished;
    bool follows_spans; /* for the caller to set */

    struct stream *input, part;
    struct readahead readahead;
    size_t parts_opened;
    uint64_t position;

    bool trusts_rounds;
    uint64_t latest, latest_at_last_round;
    uint64_t flush_time; /* the rounds promise that no older record follows */

    /* Records that are decompressed or stitched are copied one by one. */
    bool copying, stitching;
    struct chunk *open;
    uint64_t copy_offset;
    struct ZSTD_DCtx_s *unpacker;
    uint64_t packed_size, unpacked_size; /* so far */
    struct buffer unpacked, stitched;
    struct stitcher stitcher;
};

void splitter_open(struct splitter *splitter, struct recording *recording, struct chunk_store *store,
                   unsigned jobs);
void splitter_close(struct splitter *splitter);

/* Reads about a chunk's worth, or sets `finished`. */
bool splitter_step(struct splitter *splitter, struct error *err);
