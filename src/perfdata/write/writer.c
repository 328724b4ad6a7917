#include "perfdata/write/writer.h"

#include "base/file.h"
#include "base/tags.h"
#include "base/text.h"
#include "base/thread.h"
#include "event/sideband.h"
#include "perfdata/extension.h"
#include "perfdata/write/rescue.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* Records that come faster than 32 MB a second, for 8 MB, are a flood. There speed matters more than size. */
#define FLOOD_NS_PER_BYTE 32
#define FLOOD_DEBT (8 * MIB * FLOOD_NS_PER_BYTE)

/* What WRITER_DEFAULT_LEVEL stands for. The lowest levels miss most of the stacks that they have seen. */
#define USUAL_LEVEL 6
#define FLOOD_LEVEL 1

/* That of perf 6.5, the last to look for a pipe's ids at the end of its own attr, whatever size is given. */
#define LARGEST_ASSUMED_ATTR 136

/* One file of a directory, or the only file. */
struct writer_part {
    pthread_mutex_t lock;
    int fd;
    _Atomic uint64_t end;
    struct compressor compressor;
    _Atomic uint64_t calm_at; /* when all that came would have come, at the rate of a flood */
};

struct writer {
    char *path;
    const char *name; /* for messages */
    struct destination destination;
    int compression_level, flood_level;
    bool is_pipe;
    int directory; /* the destination's descriptor, or -1 */
    const struct events *events;
    struct features *features;
    struct file_header header;
    VECTOR(struct writer_part) parts; /* a file or a pipe has one */
    atomic_int failure;               /* the errno value of the first write that failed */
};

static const struct perf_event_header finished_round = {FORMAT_RECORD_FINISHED_ROUND, 0,
                                                        sizeof finished_round};

/* A failure that has no errno value. */
#define CHANGED_BY_ANOTHER (-1)

static bool fail(struct writer *writer, int code, struct error *err)
{
    int none = 0;
    atomic_compare_exchange_strong(&writer->failure, &none, code);
    if (writer->failure == CHANGED_BY_ANOTHER)
        return error_set(err, "cannot write %s: another program has truncated it or written to it",
                         writer->name);
    return error_system(err, writer->failure, "cannot write %s", writer->name);
}

static bool add_feature_record(struct buffer *out, const struct features *features, unsigned number)
{
    size_t start = sideband_begin(out, FORMAT_RECORD_FEATURE, 0), size = features->sections[number].size;
    buffer_u64(out, number);
    buffer_add_bytes(out, buffer_bytes(&features->sections[number]));
    buffer_fill(out, 0, align_up(size, 8) - size);
    if (sideband_end(out, start))
        return true;
    out->size = start;
    return false;
}

static void add_name_record(struct buffer *out, const struct event *event)
{
    if (!event->ids.count)
        return;
    size_t start = sideband_begin(out, FORMAT_RECORD_EVENT_UPDATE, 0), length = strnlen(event->name, KIB);
    buffer_u64(out, FORMAT_EVENT_UPDATE_NAME);
    buffer_u64(out, event->ids.items[0]);
    buffer_add(out, event->name, length);
    buffer_fill(out, 0, 8 - length % 8);
    sideband_end(out, start);
}

/* The first id is repeated until every release of perf has begun to read ids. */
static bool add_attr_record(struct buffer *out, const struct event *event, uint32_t attr_size)
{
    size_t start = sideband_begin(out, FORMAT_RECORD_ATTR, 0);
    format_add_attr(out, &event->attr, attr_size);
    for (size_t at = attr_size; at < LARGEST_ASSUMED_ATTR; at += sizeof(uint64_t))
        buffer_u64(out, event->ids.count ? event->ids.items[0] : 0);
    buffer_add(out, event->ids.items, event->ids.count * sizeof(uint64_t));
    return sideband_end(out, start);
}

static bool encode_pipe_opening(const struct writer *writer, struct buffer *out, struct error *err)
{
    const struct features *features = writer->features;
    buffer_add(out, FORMAT_MAGIC, FORMAT_MAGIC_SIZE);
    buffer_u64(out, FORMAT_PIPE_HEADER_SIZE);
    uint32_t attr_size = format_attr_size(writer->events);
    vector_each (event, &writer->events->all) {
        if (!add_attr_record(out, *event, attr_size))
            return error_set(
                err, "cannot write %s: %zu threads times CPUs are too many for a pipe stream; write a file",
                writer->name, (*event)->ids.count);
    }
    for (unsigned number = FEATURE_HOSTNAME; number < FEATURE_COUNT; number++) {
        /* A section can outgrow a record. Only the events' names are then worth saying another way. */
        if (features_has(features, number) && !add_feature_record(out, features, number) &&
            number == FEATURE_EVENT_DESCRIPTIONS)
            vector_each (event, &writer->events->all)
                add_name_record(out, *event);
    }
    if (features_has(features, FEATURE_TRACING_DATA)) {
        struct bytes formats = buffer_bytes(&features->sections[FEATURE_TRACING_DATA]);
        size_t start = sideband_begin(out, FORMAT_RECORD_TRACING_DATA, 0), padded = align_up(formats.size, 8);
        buffer_u32(out, (uint32_t)padded);
        buffer_u32(out, 0);
        sideband_end(out, start);
        buffer_add_bytes(out, formats);
        buffer_fill(out, 0, padded - formats.size);
    }
    extension_encode_labels(tags_in(&features->tags), out);
    return true;
}

/* The header, ids, attrs, labels and our copy of the features; and a first record, so that data is never
 * empty. */
static void encode_file_opening(struct writer *writer, struct buffer *out)
{
    struct file_header *header = &writer->header;
    uint32_t attr_size = format_attr_size(writer->events);
    *header =
        (struct file_header){.size = sizeof *header, .attr_size = attr_size + sizeof(struct file_section)};
    memcpy(header->magic, FORMAT_MAGIC, FORMAT_MAGIC_SIZE);
    buffer_fill(out, 0, sizeof *header);
    vector_each (event, &writer->events->all)
        buffer_add(out, (*event)->ids.items, (*event)->ids.count * sizeof(uint64_t));
    header->attrs = (struct file_section){out->size, writer->events->all.count * header->attr_size};
    struct file_section ids = {sizeof *header, 0};
    vector_each (event, &writer->events->all) {
        ids = (struct file_section){ids.offset + ids.size, (*event)->ids.count * sizeof(uint64_t)};
        format_add_attr(out, &(*event)->attr, attr_size);
        buffer_add(out, &ids, sizeof ids);
    }

    extension_encode_labels(tags_in(&writer->features->tags), out);
    AUTO_BUFFER struct buffer packed = {0};
    features_pack(writer->features, &packed);
    extension_encode(EXTENSION_FEATURES, buffer_bytes(&packed), out);

    header->data.offset = out->size;
    /* perf must learn of compression from the data, if the features are never written. */
    if (writer->compression_level && writer->directory < 0)
        add_feature_record(out, writer->features, FEATURE_COMPRESSED);
    else
        buffer_add(out, &finished_round, sizeof finished_round);
    header->data.size = out->size - header->data.offset;
    memcpy(out->data, header, sizeof *header);
}

bool writer_complete_file(int fd, struct file_header *header, const struct features *features,
                          struct bytes names)
{
    uint64_t end = header->data.offset + header->data.size;
    AUTO_BUFFER struct buffer tail = {0};
    struct file_section section = {end + (uint64_t)__builtin_popcountll(features->present) * sizeof section,
                                   0};
    for (unsigned number = 0; number < FEATURE_COUNT; number++) {
        if (features_has(features, number)) {
            section = (struct file_section){section.offset + section.size, features->sections[number].size};
            buffer_add(&tail, &section, sizeof section);
        }
    }
    for (unsigned number = 0; number < FEATURE_COUNT; number++)
        if (features_has(features, number))
            buffer_add_bytes(&tail, buffer_bytes(&features->sections[number]));
    buffer_add_bytes(&tail, names);

    /* The header must not point at the tail until all of it is there. */
    struct bytes header_bytes = bytes_of(header, MIN(header->size, sizeof *header));
    memset(header->features, 0, sizeof header->features);
    if (!file_write_at(fd, header_bytes, 0) || ftruncate(fd, (off_t)end) != 0 ||
        !file_write_at(fd, buffer_bytes(&tail), end))
        return false;
    header->features[0] = features->present;
    return file_write_at(fd, header_bytes, 0);
}

/* perf finds no samples in a directory whose header has no features, so it is only ever replaced whole. */
static bool write_directory_header(struct writer *writer, struct bytes names, struct error *err)
{
    const char *draft = FORMAT_DIRECTORY_HEADER_DRAFT;
    AUTO_BUFFER struct buffer opening = {0};
    encode_file_opening(writer, &opening);
    AUTO_CLOSE int fd = destination_create_in(writer->directory, draft);
    if (fd >= 0 && file_write(fd, buffer_bytes(&opening)) &&
        writer_complete_file(fd, &writer->header, writer->features, names) &&
        renameat(writer->directory, draft, writer->directory, FORMAT_DIRECTORY_HEADER) == 0)
        return true;
    int code = errno;
    unlinkat(writer->directory, draft, 0);
    return fail(writer, code, err);
}

static bool write_opening(struct writer *writer, struct error *err)
{
    if (writer->directory >= 0) {
        buffer_u64(features_begin(writer->features, FEATURE_DIRECTORY), 1); /* the layout's version */
        return write_directory_header(writer, bytes_of(NULL, 0), err);
    }
    AUTO_BUFFER struct buffer opening = {0};
    if (!writer->is_pipe)
        encode_file_opening(writer, &opening);
    else if (!encode_pipe_opening(writer, &opening, err))
        return false;
    writer->parts.items[0].end = opening.size;
    return file_write(writer->parts.items[0].fd, buffer_bytes(&opening)) || fail(writer, errno, err);
}

static bool start(struct writer *writer, const struct writer_options *options, struct error *err)
{
    struct destination *destination = &writer->destination;
    if (!destination_open(destination, writer->path, options->parts, err))
        return false;
    destination->warnings = options->warnings;
    writer->directory = destination->is_directory ? destination->draft.fd : -1;
    writer->is_pipe = destination->is_stream;
    vector_each (fd, &destination->files)
        vector_push(&writer->parts,
                    (struct writer_part){.fd = *fd, .compressor = {writer->compression_level}});
    if (writer->compression_level)
        features_describe_compression(writer->features, writer->compression_level, 4 * COMPRESSOR_SLICE);
    if (!write_opening(writer, err))
        return false;
    return options->starts_hidden || destination_commit(destination, err);
}

struct writer *writer_open(const struct writer_options *options, const struct events *events,
                           struct features *features, struct error *err)
{
    struct writer *writer = memory_new(struct writer);
    writer->path = memory_string(options->path);
    writer->name = text_equal(writer->path, "-") ? "standard output" : writer->path;
    bool is_default = options->compression_level == WRITER_DEFAULT_LEVEL;
    writer->compression_level = is_default ? USUAL_LEVEL : options->compression_level;
    writer->flood_level = is_default ? FLOOD_LEVEL : options->compression_level;
    writer->events = events;
    writer->features = features;
    if (start(writer, options, err))
        return writer;
    writer_close(writer);
    return NULL;
}

static bool is_as_we_left_it(const struct writer_part *part)
{
    struct stat status;
    return fstat(part->fd, &status) != 0 || (uint64_t)status.st_size == part->end;
}

/* The caller has the part's lock. */
static bool write_part(struct writer *writer, struct writer_part *part, struct bytes bytes, struct error *err)
{
    if (writer->failure)
        return fail(writer, 0, err);
    if (!writer->is_pipe && !is_as_we_left_it(part))
        return fail(writer, CHANGED_BY_ANOTHER, err);
    if (!file_write(part->fd, bytes)) {
        int code = errno;
        /* Take back a torn record, which a directory's files have no header to hide. */
        if (!writer->is_pipe && ftruncate(part->fd, (off_t)part->end) != 0)
            code = errno;
        return fail(writer, code, err);
    }
    part->end += bytes.size;
    if (writer->is_pipe || writer->directory >= 0)
        return true;
    struct file_section *data = &writer->header.data;
    data->size = part->end - data->offset;
    return file_write_at(part->fd, bytes_of(data, sizeof *data), offsetof(struct file_header, data)) ||
           fail(writer, errno, err);
}

static bool append(struct writer *writer, struct writer_part *part, struct bytes bytes, struct error *err)
{
    WITH_LOCK(&part->lock);
    return write_part(writer, part, bytes, err);
}

static bool append_to_frame(struct writer *writer, struct writer_part *part, struct bytes records,
                            struct writer_scratch *scratch, struct error *err)
{
    WITH_LOCK(&part->lock);
    compressor_add(&part->compressor, records, &scratch->packed);
    return write_part(writer, part, buffer_bytes(&scratch->packed), err);
}

/* So threads compress side by side. Only the first record is left for the part's open frame, to end it. */
static bool append_own_frame(struct writer *writer, struct writer_part *part, struct bytes records,
                             struct writer_scratch *scratch, struct error *err)
{
    struct record first = record_at(records.data);
    record_take(&records, &first);
    scratch->compressor.level = writer->flood_level;
    scratch->frame.size = 0;
    compressor_end(&scratch->compressor, records, &scratch->frame);

    WITH_LOCK(&part->lock);
    compressor_end(&part->compressor, first.bytes, &scratch->packed);
    buffer_add_bytes(&scratch->packed, buffer_bytes(&scratch->frame));
    return write_part(writer, part, buffer_bytes(&scratch->packed), err);
}

/* Returns by how many nanoseconds records are ahead of that rate. An update that is lost does no harm. */
static uint64_t note_arrival(struct writer_part *part, size_t size)
{
    uint64_t now = thread_now(), calm_at = part->calm_at;
    uint64_t debt = MIN(calm_at - MIN(calm_at, now) + size * FLOOD_NS_PER_BYTE, 2 * FLOOD_DEBT);
    part->calm_at = now + debt;
    return debt;
}

bool writer_append(struct writer *writer, unsigned index, struct bytes records,
                   struct writer_scratch *scratch, struct error *err)
{
    struct writer_part *part = &writer->parts.items[index % writer->parts.count];
    scratch->packed.size = 0;
    if (!records.size)
        return true;
    if (!writer->compression_level)
        return append(writer, part, records, err);
    if (note_arrival(part, records.size) > FLOOD_DEBT)
        return append_own_frame(writer, part, records, scratch, err);
    return append_to_frame(writer, part, records, scratch, err);
}

void writer_scratch_free(struct writer_scratch *scratch)
{
    compressor_free(&scratch->compressor);
    buffer_free(&scratch->frame);
    buffer_free(&scratch->packed);
}

bool writer_mark_round(struct writer *writer, struct error *err)
{
    if (!writer->destination.draft.is_pending)
        destination_keep(&writer->destination);
    return writer->directory >= 0 ||
           append(writer, &writer->parts.items[0], bytes_of(&finished_round, sizeof finished_round), err);
}

bool writer_reveal(struct writer *writer, struct error *err)
{
    if (!destination_commit(&writer->destination, err))
        return false;
    destination_keep(&writer->destination);
    return true;
}

bool writer_locate(struct writer *writer, struct error *err)
{
    if (!rescue_recording(&writer->destination, err))
        return false;
    bool lacks_header =
        writer->directory >= 0 && faccessat(writer->directory, FORMAT_DIRECTORY_HEADER, F_OK, 0) != 0;
    return !lacks_header || write_directory_header(writer, bytes_of(NULL, 0), err);
}

const char *writer_path(const struct writer *writer)
{
    return writer->destination.location;
}

static bool complete(struct writer *writer, struct bytes names, struct error *err)
{
    vector_each (part, &writer->parts)
        if (!is_as_we_left_it(part))
            return fail(writer, CHANGED_BY_ANOTHER, err);
    if (writer->directory >= 0)
        return write_directory_header(writer, names, err);
    return writer_complete_file(writer->parts.items[0].fd, &writer->header, writer->features, names) ||
           fail(writer, errno, err);
}

bool writer_finish(struct writer *writer, struct bytes names, struct error *err)
{
    if (writer->failure)
        return fail(writer, 0, err);
    if (writer->is_pipe)
        return append(writer, &writer->parts.items[0], names, err);
    /* A directory that has been removed cannot take its new header. */
    if (writer->directory >= 0 && !writer_locate(writer, err))
        return false;
    return complete(writer, names, err) && writer_locate(writer, err);
}

uint64_t writer_size(struct writer *writer)
{
    struct stat status;
    uint64_t size = 0;
    vector_each (part, &writer->parts)
        size += !writer->is_pipe && fstat(part->fd, &status) == 0 ? (uint64_t)status.st_size : part->end;
    if (writer->directory >= 0 && fstatat(writer->directory, FORMAT_DIRECTORY_HEADER, &status, 0) == 0)
        size += (uint64_t)status.st_size;
    return size;
}

void writer_close(struct writer *writer)
{
    if (!writer)
        return;
    /* What was written before a write failed is all that there will be. */
    if (writer->failure && !writer->destination.draft.is_pending)
        destination_keep(&writer->destination);
    vector_each (part, &writer->parts)
        compressor_free(&part->compressor);
    vector_free(&writer->parts);
    destination_close(&writer->destination);
    free(writer->path);
    free(writer);
}
