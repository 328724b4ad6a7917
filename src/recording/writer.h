/*
 * Writes perf.data as a file, a pipe stream or a directory.
 *
 * What is on disk is a readable recording between any two calls: the header's data size moves past each
 * write once it is complete, and the feature bits stay clear until the end. Any thread may append.
 */
#pragma once

#include "recording/features.h"

struct writer_options {
    const char *path;      /* "-" is standard output */
    unsigned lanes;        /* if not 0, write a directory with this many files of records */
    int compression_level; /* 0 for none */
};

struct writer;

/* Keeps any recording that is there as PATH.old. It adds its own sections to `features`, and keeps both
 * pointers. */
struct writer *writer_open(const struct writer_options *options, const struct events *events,
                           struct features *features, struct error *err);

/* Each thread that appends has one of these. All zeros is ready for use. */
struct writer_scratch {
    struct ZSTD_CCtx_s *packer;
    struct buffer packed;
};

void writer_scratch_free(struct writer_scratch *scratch);

/* Appends whole records. After one failure every call fails, and what came before it stays readable. */
bool writer_append(struct writer *writer, unsigned lane, struct bytes records, struct writer_scratch *scratch,
                   struct error *err);

/* Says that every ring has been drained since the last mark. */
bool writer_mark_round(struct writer *writer, struct error *err);

/* Writes the features as they are now, and `names`, which is an annex. */
bool writer_finish(struct writer *writer, struct bytes names, struct error *err);

uint64_t writer_size(struct writer *writer);
void writer_close(struct writer *writer);

/* Completes a file whose header is given: cuts it after the data, and adds the features and the names. */
bool writer_complete_file(int fd, struct file_header *header, const struct features *features,
                          struct bytes names);
