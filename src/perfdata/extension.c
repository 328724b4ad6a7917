#include "perfdata/extension.h"

#include "base/file.h"
#include "base/tags.h"
#include "base/unpacking.h"
#include "event/sideband.h"
#include "perfdata/format.h"

#include <zstd.h>

#define MAGIC "RINGSIDE"
#define MAGIC_SIZE 8
#define DAMAGED "ringside's own section is damaged, or over the limit of its unpacked size"
#define MAX_PIECE (60 * KIB)

/* perf 7.2 warns of a shorter record of this type. */
#define MIN_RECORD_SIZE 80

/*
 * A header, the magic, a kind, a piece size of 0, and the size of the extension. The last record starts with
 * these, and ends with them too, so that it can be found from its end whatever padding it has.
 */
#define FOOTER_SIZE 32

static size_t begin_record(struct buffer *out, uint32_t kind, size_t piece_size)
{
    size_t start = sideband_begin(out, FORMAT_RECORD_EVENT_TYPE, 0);
    buffer_add(out, MAGIC, MAGIC_SIZE);
    buffer_u32(out, kind);
    buffer_u32(out, (uint32_t)piece_size);
    return start;
}

static void pad_record(struct buffer *out, size_t start, size_t least)
{
    size_t size = out->size - start;
    buffer_fill(out, 0, MAX(align_up(size, 8), least) - size);
}

static void add_last_record(struct buffer *out, uint32_t kind, uint64_t extension_size)
{
    size_t start = begin_record(out, kind, 0);
    buffer_u64(out, extension_size);
    pad_record(out, start, MIN_RECORD_SIZE - FOOTER_SIZE);
    size_t footer = begin_record(out, kind, 0);
    buffer_u64(out, extension_size);
    sideband_end(out, footer);
    sideband_end(out, start);
}

void extension_encode(enum extension_kind kind, struct bytes contents, struct buffer *out)
{
    size_t bound = ZSTD_compressBound(contents.size), extension_start = out->size;
    AUTO_FREE uint8_t *packed = memory_allocate(bound);
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        memory_exhausted(bound);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    size_t size = ZSTD_compress2(context, packed, bound, contents.data, contents.size);
    ZSTD_freeCCtx(context);
    if (ZSTD_isError(size))
        memory_exhausted(bound);

    for (size_t at = 0; at < size; at += MAX_PIECE) {
        size_t piece = MIN(size - at, MAX_PIECE), start = begin_record(out, kind, piece);
        buffer_add(out, packed + at, piece);
        pad_record(out, start, MIN_RECORD_SIZE);
        sideband_end(out, start);
    }
    add_last_record(out, kind, out->size + MIN_RECORD_SIZE - extension_start);
}

void extension_encode_watch_end(uint64_t time, struct buffer *out)
{
    AUTO_BUFFER struct buffer contents = {0};
    buffer_varint(&contents, time);
    extension_encode(EXTENSION_WATCH_END, buffer_bytes(&contents), out);
}

void extension_encode_totals(const struct events *events, struct buffer *out)
{
    AUTO_BUFFER struct buffer contents = {0};
    vector_each (event, &events->all) {
        if (!(*event)->time_running)
            continue;
        buffer_varint(&contents, (*event)->index);
        buffer_varint(&contents, (*event)->count);
        buffer_varint(&contents, (*event)->time_running);
    }
    if (contents.size)
        extension_encode(EXTENSION_TOTALS, buffer_bytes(&contents), out);
}

void extension_decode_totals(struct bytes contents, struct events *events)
{
    for (struct cursor in = cursor_over(contents); cursor_left(&in);) {
        uint64_t index = cursor_varint(&in), count = cursor_varint(&in), time_running = cursor_varint(&in);
        if (cursor_overran(&in) || index >= events->all.count)
            return;
        events->all.items[index]->count = count;
        events->all.items[index]->time_running = time_running;
    }
}

void extension_encode_labels(const char *tags, struct buffer *out)
{
    AUTO_BUFFER struct buffer contents = {0};
    for (struct tag tag; tags_next(&tags, &tag);) {
        buffer_add_bytes(&contents, tag.key);
        buffer_char(&contents, '\0');
        buffer_add_bytes(&contents, tag.value);
        buffer_char(&contents, '\0');
    }
    if (contents.size)
        extension_encode(EXTENSION_LABELS, buffer_bytes(&contents), out);
}

bool extension_decode_labels(struct bytes contents, struct buffer *tags, struct error *err)
{
    if (contents.size > FORMAT_MAX_TAGS)
        return error_set(err, "its labels are over the limit of 32 KiB");
    for (struct cursor in = cursor_over(contents); cursor_left(&in);) {
        const char *key = cursor_string(&in);
        const char *value = cursor_string(&in);
        if (cursor_overran(&in))
            return error_set(err, "its labels are damaged");
        tags_add(tags, key, value);
    }
    return true;
}

bool extension_owns(const struct record *record)
{
    struct cursor in = record_body(record);
    return record->type == FORMAT_RECORD_EVENT_TYPE &&
           bytes_start_with(cursor_bytes(&in, MAGIC_SIZE), MAGIC, MAGIC_SIZE);
}

static bool unpack(struct bytes packed, struct buffer *contents)
{
    uint64_t size = ZSTD_getFrameContentSize(packed.data, packed.size);
    if (size > FORMAT_MAX_SECTION || !unpacking_is_allowed(size, packed.size, UNPACKING_RATIO_OF_SECTIONS))
        return false;
    contents->size = 0;
    if (ZSTD_decompress(buffer_room(contents, size), size, packed.data, packed.size) != size)
        return false;
    contents->size = size;
    return true;
}

bool extension_take(struct extension_reader *reader, const struct record *record, uint32_t *kind,
                    struct buffer *contents, struct error *err)
{
    struct cursor in = record_body(record);
    cursor_skip(&in, MAGIC_SIZE);
    uint32_t claimed = cursor_u32(&in);
    struct bytes piece = cursor_bytes(&in, cursor_u32(&in));
    *kind = piece.size ? 0 : claimed;
    buffer_add_bytes(&reader->packed, piece);
    bool valid = !cursor_overran(&in) && reader->packed.size <= FORMAT_MAX_SECTION;
    if (valid && piece.size)
        return true;
    AUTO_BUFFER struct buffer packed = reader->packed;
    reader->packed = (struct buffer){0};
    return (valid && unpack(buffer_bytes(&packed), contents)) || error_set(err, DAMAGED);
}

bool extension_read_before(int fd, uint64_t *offset, enum extension_kind kind, struct buffer *contents,
                           struct error *err)
{
    uint64_t end = *offset;
    uint8_t last[FOOTER_SIZE] = {0};
    struct bytes rest = bytes_of(last, sizeof last);
    struct record record;
    if (end < sizeof last || file_read_at(fd, last, sizeof last, end - sizeof last) != sizeof last ||
        !record_take(&rest, &record) || !extension_owns(&record) || load_u32(last + 16) != kind)
        return true;
    uint64_t size = load_u64(last + 24);
    if (size > end)
        return error_at(err, end - sizeof last, "ringside's own section claims %llu bytes",
                        (unsigned long long)size);
    if (size > FORMAT_MAX_SECTION)
        return error_at(err, end - size, "ringside's own section is over the limit of 1 GiB");

    AUTO_FREE uint8_t *whole = memory_allocate(size);
    ssize_t got = file_read_at(fd, whole, size, end - size);
    struct extension_reader reader = {0};
    uint32_t finished = 0;
    for (rest = bytes_of(whole, (size_t)MAX(got, 0));
         !finished && record_take(&rest, &record) && extension_owns(&record);)
        if (!extension_take(&reader, &record, &finished, contents, err))
            break;
    buffer_free(&reader.packed);
    *offset = end - size;
    return (finished == kind && contents->data) || error_at(err, end - size, DAMAGED);
}
