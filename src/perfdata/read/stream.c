#include "perfdata/read/stream.h"

#include "base/file.h"
#include "base/text.h"
#include "base/unpacking.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>
#include <zlib.h>

#define READ_AHEAD (128 * KIB)
#define PIPE_WAIT_MS 20
#define GZIP_ONLY (16 + MAX_WBITS)

struct gunzip {
    z_stream zlib;
    struct buffer packed;
    uint64_t packed_size; /* so far */
    bool inside;          /* a member has begun and not ended */
};

static void report_progress(struct stream *stream, uint64_t reached)
{
    if (!stream->progress || reached <= stream->reported)
        return;
    *stream->progress += reached - stream->reported;
    stream->reported = reached;
}

static bool read_descriptor(struct stream *stream, void *to, size_t size, uint64_t offset, size_t *got,
                            struct error *err)
{
    for (;;) {
        ssize_t result =
            stream->seekable ? pread(stream->fd, to, size, (off_t)offset) : read(stream->fd, to, size);
        *got = (size_t)MAX(result, 0);
        stream->fetched += *got;
        report_progress(stream, stream->seekable ? offset + *got : stream->fetched);
        if (result == 0 && stream->seekable && offset < stream->size)
            return error_at(err, offset, "the file shrank while it was being read");
        if (result >= 0)
            return true;
        if (errno == EAGAIN)
            poll(&(struct pollfd){stream->fd, POLLIN, 0}, 1, -1);
        else if (errno != EINTR)
            return error_system(err, errno, "cannot read at offset %llu", (unsigned long long)offset);
    }
}

static bool read_gzip(struct stream *stream, void *to, size_t size, uint64_t offset, size_t *got,
                      struct error *err)
{
    struct gunzip *gunzip = stream->gunzip;
    z_stream *zlib = &gunzip->zlib;
    if (!unpacking_is_allowed(offset, gunzip->packed_size, UNPACKING_RATIO_OF_GZIP)) {
        (void)error_set(err, "the gzip data unpacks to " UNPACKING_LIMIT_TEXT, UNPACKING_RATIO_OF_GZIP);
        return error_hint(err, "if you trust it, unpack it with gunzip first");
    }
    zlib->next_out = to;
    zlib->avail_out = (uInt)MIN(size, 16 * MIB);
    for (*got = 0; !*got; *got = (size_t)(zlib->next_out - (uint8_t *)to)) {
        if (!zlib->avail_in) {
            size_t packed;
            gunzip->packed.size = 0;
            zlib->next_in = buffer_room(&gunzip->packed, READ_AHEAD);
            if (!read_descriptor(stream, zlib->next_in, READ_AHEAD, offset, &packed, err))
                return false;
            zlib->avail_in = (uInt)packed;
            gunzip->packed_size += packed;
            if (!packed && !gunzip->inside)
                return true;
        }
        int result = inflate(zlib, Z_NO_FLUSH);
        gunzip->inside = result != Z_STREAM_END;
        if (result == Z_MEM_ERROR)
            memory_exhausted(READ_AHEAD);
        if (result == Z_BUF_ERROR) {
            stream->is_cut = true;
            return offset || error_set(err, "the gzip data is cut short at its start");
        }
        if (result == Z_STREAM_END)
            inflateReset(zlib);
        else if (result != Z_OK)
            return error_set(err, "the gzip data is damaged after %llu bytes of output",
                             (unsigned long long)offset);
    }
    return true;
}

/* One read of what lies beyond the bytes in `ahead`. */
static bool read_fresh(struct stream *stream, void *to, size_t size, size_t *got, struct error *err)
{
    uint64_t offset = stream->offset + (stream->ahead.size - stream->ahead_used);
    size = MIN(size, stream->limit - MIN(offset, stream->limit));
    *got = 0;
    return !size || (stream->gunzip ? read_gzip : read_descriptor)(stream, to, size, offset, got, err);
}

static size_t take_ahead(struct stream *stream, void *to, uint64_t most)
{
    size_t size = MIN(most, stream->ahead.size - stream->ahead_used);
    if (to && size)
        memcpy(to, stream->ahead.data + stream->ahead_used, size);
    stream->ahead_used += size;
    stream->offset += size;
    return size;
}

bool stream_read(struct stream *stream, void *to, size_t least, size_t most, size_t *got, struct error *err)
{
    *got = take_ahead(stream, to, most);
    for (size_t more = 1; more && *got < most; *got += more, stream->offset += more) {
        if (*got >= least && !stream->seekable &&
            poll(&(struct pollfd){stream->fd, POLLIN, 0}, 1, PIPE_WAIT_MS) == 0)
            break;
        if (!read_fresh(stream, (uint8_t *)to + *got, most - *got, &more, err))
            return false;
    }
    return true;
}

void stream_unread(struct stream *stream, struct bytes bytes)
{
    if (stream->seekable) {
        stream_seek(stream, stream->offset - bytes.size, stream->limit);
        return;
    }
    stream->offset -= bytes.size;
    /* What was looked at may be far larger than what is put back, and is not copied again. */
    if (bytes.size <= stream->ahead_used) {
        stream->ahead_used -= bytes.size;
        if (bytes.size)
            memcpy(stream->ahead.data + stream->ahead_used, bytes.data, bytes.size);
        return;
    }
    struct buffer ahead = {0};
    buffer_add_bytes(&ahead, bytes);
    if (stream->ahead.size)
        buffer_add(&ahead, stream->ahead.data + stream->ahead_used, stream->ahead.size - stream->ahead_used);
    buffer_free(&stream->ahead);
    stream->ahead = ahead;
    stream->ahead_used = 0;
}

bool stream_peek(struct stream *stream, size_t size, struct bytes *out, struct error *err)
{
    struct buffer *ahead = &stream->ahead;
    for (size_t more = 1; more && ahead->size - stream->ahead_used < size; ahead->size += more) {
        buffer_drop_front(ahead, stream->ahead_used);
        stream->ahead_used = 0;
        if (!read_fresh(stream, buffer_room(ahead, READ_AHEAD), READ_AHEAD, &more, err))
            return false;
    }
    *out = bytes_of(buffer_room(ahead, 0) - (ahead->size - stream->ahead_used),
                    MIN(size, ahead->size - stream->ahead_used));
    return true;
}

bool stream_skip(struct stream *stream, uint64_t size, bool *complete, struct error *err)
{
    size -= take_ahead(stream, NULL, size);
    if (size && stream->seekable) {
        uint64_t end = MIN(stream->limit, stream->size), step = MIN(size, end - MIN(stream->offset, end));
        stream->offset += step;
        size -= step;
    }
    for (struct bytes next = {NULL, 1}; size && next.size && !stream->seekable;
         size -= take_ahead(stream, NULL, size))
        if (!stream_peek(stream, 1, &next, err))
            return false;
    *complete = !size;
    return true;
}

void stream_seek(struct stream *stream, uint64_t offset, uint64_t limit)
{
    stream->ahead.size = stream->ahead_used = 0;
    stream->offset = offset;
    stream->limit = limit;
    report_progress(stream, offset);
}

void stream_adopt(struct stream *stream, int fd, const char *name)
{
    *stream = (struct stream){.name = memory_string(name), .fd = fd, .limit = UINT64_MAX};
    struct stat status;
    stream->seekable = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0;
    stream->size = stream->seekable ? (uint64_t)status.st_size : 0;
    if (!stream->seekable)
        (void)fcntl(fd, F_SETPIPE_SZ, (int)MIB);
}

static void start_gunzip(struct stream *stream)
{
    struct gunzip *gunzip = memory_new(struct gunzip);
    if (inflateInit2(&gunzip->zlib, GZIP_ONLY) != Z_OK)
        memory_exhausted(sizeof *gunzip);
    /* A pipe's first bytes have been taken; a file's were only read by offset. */
    if (!stream->seekable) {
        gunzip->packed = stream->ahead;
        stream->ahead = (struct buffer){0};
        gunzip->zlib.next_in = gunzip->packed.data;
        gunzip->zlib.avail_in = (uInt)gunzip->packed.size;
        gunzip->packed_size = gunzip->packed.size;
    }
    stream->ahead.size = 0;
    stream->seekable = false;
    stream->gunzip = gunzip;
}

/* `fd` is what opening gave, with errno set if that failed. */
static bool begin_reading(struct stream *stream, int fd, const char *name, struct error *err)
{
    int code = errno;
    stream_adopt(stream, fd, name);
    if (fd < 0)
        return error_system(err, code, "cannot open it");
    struct bytes start;
    if (!stream_peek(stream, 2, &start, err))
        return false;
    if (bytes_start_with(start, "\x1f\x8b", 2))
        start_gunzip(stream);
    return true;
}

bool stream_open(struct stream *stream, const char *path, struct error *err)
{
    if (text_equal(path, "-"))
        return begin_reading(stream, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "standard input", err);
    return begin_reading(stream, open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC), path, err);
}

bool stream_open_regular(struct stream *stream, const char *path, struct error *err)
{
    int fd = file_open_regular(AT_FDCWD, path, 0, NULL);
    return fd < 0 && errno == EINVAL ? error_set(err, "it is not a regular file")
                                     : begin_reading(stream, fd, path, err);
}

void stream_close(struct stream *stream)
{
    if (!stream->name)
        return;
    if (stream->gunzip) {
        inflateEnd(&stream->gunzip->zlib);
        buffer_free(&stream->gunzip->packed);
        free(stream->gunzip);
    }
    buffer_free(&stream->ahead);
    file_close(&stream->fd);
    free(stream->name);
    *stream = (struct stream){0};
}

bool stream_make_seekable(struct stream *stream, struct error *err)
{
    if (stream->seekable)
        return true;
    AUTO_CLOSE int fd = file_open_temporary();
    AUTO_FREE uint8_t *block = memory_allocate(MIB);
    for (size_t got = 1; got;) {
        if (!stream_read(stream, block, 1, MIB, &got, err))
            return false;
        if (fd < 0 || !file_write_at(fd, bytes_of(block, got), stream->offset - got))
            return error_system(err, errno, "cannot copy it to a temporary file (TMPDIR chooses where)");
    }
    struct stream copy;
    stream_adopt(&copy, fcntl(fd, F_DUPFD_CLOEXEC, 0), stream->name);
    int code = errno;
    copy.is_cut = stream->is_cut;
    stream_close(stream);
    *stream = copy;
    return stream->fd >= 0 || error_system(err, code, "cannot read its temporary copy");
}
