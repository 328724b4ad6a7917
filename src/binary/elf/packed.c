#include "binary/elf/packed.h"

#include "base/file.h"

#include <errno.h>
#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

#define MAX_UNPACKED_SIZE (256 * MIB)
#define LONGEST_MAGIC 6
#define USUAL_RATIO 8

enum outcome {
    OUTCOME_DONE,
    OUTCOME_NEEDS_ROOM,
    OUTCOME_DAMAGED,
};

/* Unpacks into `*size` bytes, and on success sets that to how many it took. */
typedef enum outcome unpacker(struct bytes packed, uint8_t *to, size_t *size);

static enum outcome unpack_xz(struct bytes packed, uint8_t *to, size_t *size)
{
    uint64_t max_memory = MAX_UNPACKED_SIZE;
    size_t taken = 0, made = 0;
    lzma_ret result =
        lzma_stream_buffer_decode(&max_memory, 0, NULL, packed.data, &taken, packed.size, to, &made, *size);
    *size = made;
    if (result == LZMA_OK)
        return OUTCOME_DONE;
    return result == LZMA_BUF_ERROR ? OUTCOME_NEEDS_ROOM : OUTCOME_DAMAGED;
}

static enum outcome unpack_zstd(struct bytes packed, uint8_t *to, size_t *size)
{
    *size = ZSTD_decompress(to, *size, packed.data, packed.size);
    if (!ZSTD_isError(*size))
        return OUTCOME_DONE;
    return ZSTD_getErrorCode(*size) == ZSTD_error_dstSize_tooSmall ? OUTCOME_NEEDS_ROOM : OUTCOME_DAMAGED;
}

static enum outcome unpack_gzip(struct bytes packed, uint8_t *to, size_t *size)
{
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    if (!state)
        memory_exhausted(*size);
    enum libdeflate_result result =
        libdeflate_gzip_decompress(state, packed.data, packed.size, to, *size, size);
    libdeflate_free_decompressor(state);
    if (result == LIBDEFLATE_SUCCESS)
        return OUTCOME_DONE;
    return result == LIBDEFLATE_INSUFFICIENT_SPACE ? OUTCOME_NEEDS_ROOM : OUTCOME_DAMAGED;
}

static unpacker *unpacker_for(struct bytes packed)
{
    if (bytes_start_with(packed, "\3757zXZ", 6))
        return unpack_xz;
    if (bytes_start_with(packed, "\x28\xb5\x2f\xfd", 4))
        return unpack_zstd;
    return bytes_start_with(packed, "\x1f\x8b", 2) ? unpack_gzip : NULL;
}

struct image *packed_image(struct bytes packed, const char *name)
{
    unpacker *unpack = unpacker_for(packed);
    enum outcome outcome = unpack ? OUTCOME_NEEDS_ROOM : OUTCOME_DAMAGED;
    for (size_t room = 0; outcome == OUTCOME_NEEDS_ROOM && room < MAX_UNPACKED_SIZE;) {
        room = MIN(USUAL_RATIO * MAX(room, packed.size), MAX_UNPACKED_SIZE);
        uint8_t *plain = memory_allocate(room);
        size_t size = room;
        outcome = unpack(packed, plain, &size);
        if (outcome == OUTCOME_DONE)
            return image_adopt(memory_resize(plain, MAX(size, 1), 1), size, name);
        free(plain);
    }
    errno = EBADMSG;
    return NULL;
}

struct image *packed_open(const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path, 0, &status);
    uint8_t magic[LONGEST_MAGIC];
    if (fd < 0 || file_read_at(fd, magic, sizeof magic, 0) != sizeof magic ||
        !unpacker_for(bytes_of(magic, sizeof magic)))
        return image_open(path);
    size_t size = MIN((size_t)status.st_size, MAX_UNPACKED_SIZE);
    AUTO_FREE uint8_t *packed = memory_allocate(size);
    ssize_t got = file_read_at(fd, packed, size, 0);
    return got < 0 ? NULL : packed_image(bytes_of(packed, (size_t)got), path);
}
