#include "recording/input.h"

#include "base/file.h"
#include "base/text.h"
#include "base/unpacking.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>
#include <zlib.h>

#define READ_AHEAD (128 * KIB)
#define PATIENCE_MS 20
#define GZIP_ONLY (16 + MAX_WBITS)

struct gunzip {
    z_stream stream;
    struct buffer packed;
    uint64_t packed_size; /* so far */
    bool inside;          /* a member has begun and not ended */
};

static void report_progress(struct input *input, uint64_t reached)
{
    if (!input->progress || reached <= input->reported)
        return;
    *input->progress += reached - input->reported;
    input->reported = reached;
}

static bool read_descriptor(struct input *input, void *to, size_t size, uint64_t offset, size_t *got,
                            struct error *err)
{
    for (;;) {
        ssize_t result =
            input->seekable ? pread(input->fd, to, size, (off_t)offset) : read(input->fd, to, size);
        *got = (size_t)MAX(result, 0);
        input->fetched += *got;
        report_progress(input, input->seekable ? offset + *got : input->fetched);
        if (result == 0 && input->seekable && offset < input->size)
            return error_at(err, offset, "the file shrank while it was being read");
        if (result >= 0)
            return true;
        if (errno == EAGAIN)
            poll(&(struct pollfd){input->fd, POLLIN, 0}, 1, -1);
        else if (errno != EINTR)
            return error_system(err, errno, "cannot read at offset %llu", (unsigned long long)offset);
    }
}

static bool read_gzip(struct input *input, void *to, size_t size, uint64_t offset, size_t *got,
                      struct error *err)
{
    struct gunzip *gunzip = input->gunzip;
    z_stream *stream = &gunzip->stream;
    if (!unpacking_is_allowed(offset, gunzip->packed_size, UNPACKING_RATIO_OF_GZIP)) {
        (void)error_set(err, "the gzip data unpacks to " UNPACKING_LIMIT_TEXT, UNPACKING_RATIO_OF_GZIP);
        return error_hint(err, "if you trust it, unpack it with gunzip first");
    }
    stream->next_out = to;
    stream->avail_out = (uInt)MIN(size, 16 * MIB);
    for (*got = 0; !*got; *got = (size_t)(stream->next_out - (uint8_t *)to)) {
        if (!stream->avail_in) {
            size_t packed;
            gunzip->packed.size = 0;
            stream->next_in = buffer_room(&gunzip->packed, READ_AHEAD);
            if (!read_descriptor(input, stream->next_in, READ_AHEAD, offset, &packed, err))
                return false;
            stream->avail_in = (uInt)packed;
            gunzip->packed_size += packed;
            if (!packed && !gunzip->inside)
                return true;
        }
        int result = inflate(stream, Z_NO_FLUSH);
        gunzip->inside = result != Z_STREAM_END;
        if (result == Z_MEM_ERROR)
            memory_exhausted(READ_AHEAD);
        if (result == Z_STREAM_END)
            inflateReset(stream);
        else if (result != Z_OK)
            return error_set(err, "the gzip data is %s after %llu bytes of output",
                             result == Z_BUF_ERROR ? "cut short" : "damaged", (unsigned long long)offset);
    }
    return true;
}

/* One read of what lies beyond the bytes in `ahead`. */
static bool read_fresh(struct input *input, void *to, size_t size, size_t *got, struct error *err)
{
    uint64_t offset = input->offset + (input->ahead.size - input->ahead_used);
    size = MIN(size, input->limit - MIN(offset, input->limit));
    *got = 0;
    return !size || (input->gunzip ? read_gzip : read_descriptor)(input, to, size, offset, got, err);
}

static size_t take_ahead(struct input *input, void *to, uint64_t most)
{
    size_t size = MIN(most, input->ahead.size - input->ahead_used);
    if (to && size)
        memcpy(to, input->ahead.data + input->ahead_used, size);
    input->ahead_used += size;
    input->offset += size;
    return size;
}

bool input_read(struct input *input, void *to, size_t least, size_t most, size_t *got, struct error *err)
{
    *got = take_ahead(input, to, most);
    for (size_t more = 1; more && *got < most; *got += more, input->offset += more) {
        if (*got >= least && !input->seekable &&
            poll(&(struct pollfd){input->fd, POLLIN, 0}, 1, PATIENCE_MS) == 0)
            break;
        if (!read_fresh(input, (uint8_t *)to + *got, most - *got, &more, err))
            return false;
    }
    return true;
}

void input_unread(struct input *input, struct bytes bytes)
{
    if (input->seekable) {
        input_seek(input, input->offset - bytes.size, input->limit);
        return;
    }
    input->offset -= bytes.size;
    /* What was looked at may be far larger than what is put back, and is not copied again. */
    if (bytes.size <= input->ahead_used) {
        input->ahead_used -= bytes.size;
        if (bytes.size)
            memcpy(input->ahead.data + input->ahead_used, bytes.data, bytes.size);
        return;
    }
    struct buffer ahead = {0};
    buffer_add_bytes(&ahead, bytes);
    if (input->ahead.size)
        buffer_add(&ahead, input->ahead.data + input->ahead_used, input->ahead.size - input->ahead_used);
    buffer_free(&input->ahead);
    input->ahead = ahead;
    input->ahead_used = 0;
}

bool input_peek(struct input *input, size_t size, struct bytes *out, struct error *err)
{
    struct buffer *ahead = &input->ahead;
    for (size_t more = 1; more && ahead->size - input->ahead_used < size; ahead->size += more) {
        buffer_drop_front(ahead, input->ahead_used);
        input->ahead_used = 0;
        if (!read_fresh(input, buffer_room(ahead, READ_AHEAD), READ_AHEAD, &more, err))
            return false;
    }
    *out = bytes_of(buffer_room(ahead, 0) - (ahead->size - input->ahead_used),
                    MIN(size, ahead->size - input->ahead_used));
    return true;
}

bool input_skip(struct input *input, uint64_t size, bool *complete, struct error *err)
{
    size -= take_ahead(input, NULL, size);
    if (size && input->seekable) {
        uint64_t end = MIN(input->limit, input->size), step = MIN(size, end - MIN(input->offset, end));
        input->offset += step;
        size -= step;
    }
    for (struct bytes next = {NULL, 1}; size && next.size && !input->seekable;
         size -= take_ahead(input, NULL, size))
        if (!input_peek(input, 1, &next, err))
            return false;
    *complete = !size;
    return true;
}

void input_seek(struct input *input, uint64_t offset, uint64_t limit)
{
    input->ahead.size = input->ahead_used = 0;
    input->offset = offset;
    input->limit = limit;
    report_progress(input, offset);
}

void input_adopt(struct input *input, int fd, const char *name)
{
    *input = (struct input){.name = memory_string(name), .fd = fd, .limit = UINT64_MAX};
    struct stat status;
    input->seekable = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0;
    input->size = input->seekable ? (uint64_t)status.st_size : 0;
    if (!input->seekable)
        (void)fcntl(fd, F_SETPIPE_SZ, (int)MIB);
}

static void start_gunzip(struct input *input)
{
    struct gunzip *gunzip = memory_new(struct gunzip);
    if (inflateInit2(&gunzip->stream, GZIP_ONLY) != Z_OK)
        memory_exhausted(sizeof *gunzip);
    /* A pipe's first bytes have been taken; a file's were only read by offset. */
    if (!input->seekable) {
        gunzip->packed = input->ahead;
        input->ahead = (struct buffer){0};
        gunzip->stream.next_in = gunzip->packed.data;
        gunzip->stream.avail_in = (uInt)gunzip->packed.size;
        gunzip->packed_size = gunzip->packed.size;
    }
    input->ahead.size = 0;
    input->seekable = false;
    input->gunzip = gunzip;
}

/* `fd` is what opening gave, with errno set if that failed. */
static bool begin_reading(struct input *input, int fd, const char *name, struct error *err)
{
    int code = errno;
    input_adopt(input, fd, name);
    if (fd < 0)
        return error_system(err, code, "cannot open it");
    struct bytes start;
    if (!input_peek(input, 2, &start, err))
        return false;
    if (bytes_start_with(start, "\x1f\x8b", 2))
        start_gunzip(input);
    return true;
}

bool input_open(struct input *input, const char *path, struct error *err)
{
    if (text_equal(path, "-"))
        return begin_reading(input, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "standard input", err);
    return begin_reading(input, open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC), path, err);
}

bool input_open_regular(struct input *input, const char *path, struct error *err)
{
    int fd = file_open_regular(AT_FDCWD, path, 0, NULL);
    return fd < 0 && errno == EINVAL ? error_set(err, "it is not a regular file")
                                     : begin_reading(input, fd, path, err);
}

void input_close(struct input *input)
{
    if (!input->name)
        return;
    if (input->gunzip) {
        inflateEnd(&input->gunzip->stream);
        buffer_free(&input->gunzip->packed);
        free(input->gunzip);
    }
    buffer_free(&input->ahead);
    file_close(&input->fd);
    free(input->name);
    *input = (struct input){0};
}

bool input_make_seekable(struct input *input, struct error *err)
{
    if (input->seekable)
        return true;
    AUTO_CLOSE int fd = file_open_temporary();
    AUTO_FREE uint8_t *block = memory_allocate(MIB);
    for (size_t got = 1; got;) {
        if (!input_read(input, block, 1, MIB, &got, err))
            return false;
        if (fd < 0 || !file_write_at(fd, bytes_of(block, got), input->offset - got))
            return error_system(err, errno, "cannot copy it to a temporary file (TMPDIR chooses where)");
    }
    struct input copy;
    input_adopt(&copy, fcntl(fd, F_DUPFD_CLOEXEC, 0), input->name);
    int code = errno;
    input_close(input);
    *input = copy;
    return input->fd >= 0 || error_system(err, code, "cannot read its temporary copy");
}
