/* A stream of bytes from a file, a pipe or gzip. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct stream {
    char *name;
    int fd;
    bool seekable;   /* a regular file, whose offsets are the stream's */
    uint64_t size;   /* of such a file */
    uint64_t offset; /* of the next byte to be read */
    uint64_t limit;  /* reading ends here */
    bool is_cut;     /* it was gzipped, and has turned out to end early */

    struct buffer ahead; /* bytes that were looked at or put back */
    size_t ahead_used;
    struct gunzip *gunzip;

    _Atomic uint64_t *progress; /* if set, it grows by the file's size as the file is read */
    uint64_t fetched, reported;
};

/* "-" is standard input. Gzipped data is recognised and unpacked. */
bool stream_open(struct stream *stream, const char *path, struct error *err);

/* The same for a path that the user did not name, which must be a regular file. */
bool stream_open_regular(struct stream *stream, const char *path, struct error *err);

/* Takes over an open regular file, and reads it as it is. */
void stream_adopt(struct stream *stream, int fd, const char *name);

void stream_close(struct stream *stream);

/*
 * Reads `most` bytes, or fewer at the end. Once it has `least`, it does not wait long for a pipe to give
 * more.
 */
bool stream_read(struct stream *stream, void *to, size_t least, size_t most, size_t *got, struct error *err);

/* Puts back the last bytes that were read. */
void stream_unread(struct stream *stream, struct bytes bytes);

/* Looks at the next `size` bytes, or fewer at the end. They stay valid until the next peek or read. */
bool stream_peek(struct stream *stream, size_t size, struct bytes *out, struct error *err);

/* Sets *complete to whether there were that many. */
bool stream_skip(struct stream *stream, uint64_t size, bool *complete, struct error *err);

/* Copies a stream that has not been read from into a temporary file, so that it can seek. */
bool stream_make_seekable(struct stream *stream, struct error *err);

void stream_seek(struct stream *stream, uint64_t offset, uint64_t limit);
