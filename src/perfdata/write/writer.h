/*
 * Writes perf.data as a file, a pipe stream or a directory.
 *
 * What is on disk is a readable recording between any two calls: the header's data size moves past each
 * write once it is complete, and the feature bits stay clear until the end. Any thread may append;
 * the rest is for the main thread.
 */
#pragma once

#include "base/warnings.h"
#include "perfdata/features.h"
#include "perfdata/write/compressor.h"

#define WRITER_DEFAULT_LEVEL (-1)

struct writer_options {
    const char *path;          /* "-" is standard output */
    unsigned parts;            /* if not 0, write a directory with this many files of records */
    int compression_level;     /* zstd's, or the above, or 0 for none */
    bool starts_hidden;        /* it takes the path only when it is revealed or finished */
    struct warnings *warnings; /* or NULL */
};

struct writer;

/*
 * What is at the path becomes PATH.old, and is put back if the writer is closed before its first round. It
 * adds its own sections to `features`, and keeps both pointers.
 */
struct writer *writer_open(const struct writer_options *options, const struct events *events,
                           struct features *features, struct error *err);

/* Each thread that appends has one of these. All zeros is ready for use. */
struct writer_scratch {
    struct buffer packed; /* what the last append came to, if it was compressed */
    struct compressor compressor;
    struct buffer frame;
};

void writer_scratch_free(struct writer_scratch *scratch);

/* Appends whole records to the part with that index. After one failure every call fails, and what came before
 * it stays readable. */
bool writer_append(struct writer *writer, unsigned index, struct bytes records,
                   struct writer_scratch *scratch, struct error *err);

/* Says that every ring has been drained since the last mark. */
bool writer_mark_round(struct writer *writer, struct error *err);

/* Writes the features as they are now, and `names`, which is an extension. */
bool writer_finish(struct writer *writer, struct bytes names, struct error *err);

bool writer_reveal(struct writer *writer, struct error *err);

/*
 * Finds where the recording is now. If it has been removed, this copies it to a path that is free. No thread
 * may be appending. Finishing does this too.
 */
bool writer_locate(struct writer *writer, struct error *err);

/* Where it was last located. */
const char *writer_path(const struct writer *writer);

uint64_t writer_size(struct writer *writer);
void writer_close(struct writer *writer);

/* Completes a file whose header is given: cuts it after the data, and adds the features and the names. */
bool writer_complete_file(int fd, struct file_header *header, const struct features *features,
                          struct bytes names);
