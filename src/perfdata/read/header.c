#include "perfdata/read/header.h"

#include "base/file.h"
#include "catalog/generic.h"
#include "catalog/tracepoints.h"
#include "perfdata/names.h"

#include <errno.h>
#include <inttypes.h>

static bool read_section(const struct stream *input, struct file_section section, const char *what,
                         struct buffer *out, struct error *err)
{
    if (!range_within(section.offset, section.size, input->size))
        return error_at(err, section.offset, "%s, of %" PRIu64 " bytes, would end past the end of the file",
                        what, section.size);
    if (section.size > FORMAT_MAX_SECTION)
        return error_at(err, section.offset, "%s is over the limit of 1 GiB", what);
    out->size = 0;
    if (file_read_at(input->fd, buffer_room(out, section.size), section.size, section.offset) !=
        (ssize_t)section.size)
        return error_at(err, section.offset, "cannot read %s", what);
    out->size = section.size;
    return true;
}

static struct file_section take_section(struct cursor *in)
{
    struct file_section section;
    section.offset = cursor_u64(in);
    section.size = cursor_u64(in);
    return section;
}

static bool add_event(struct events *events, struct bytes attr_bytes, struct bytes ids, struct error *err)
{
    if (events->all.count == FORMAT_MAX_EVENTS)
        return error_set(err, "it has more than the limit of %d events", FORMAT_MAX_EVENTS);
    struct perf_event_attr attr = format_read_attr(attr_bytes);
    struct event *event = events_add(events, &attr);
    for (struct cursor in = cursor_over(ids); cursor_left(&in) >= sizeof(uint64_t);) {
        uint64_t id = cursor_u64(&in);
        /* Our pipes pad the list with its first id, or with zeros if it has none. */
        if (id != (event->ids.count ? event->ids.items[0] : 0))
            events_add_id(events, event, id);
    }
    return true;
}

static bool read_attrs(struct recording *recording, struct error *err)
{
    const struct file_header *header = &recording->header;
    if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct file_section) ||
        header->attr_size > header->attrs.size)
        return error_at(err, offsetof(struct file_header, attr_size),
                        "events of %" PRIu64 " bytes each cannot fill a list of %" PRIu64, header->attr_size,
                        header->attrs.size);
    if (header->attrs.size / header->attr_size > FORMAT_MAX_EVENTS)
        return error_set(err, "it has more than the limit of %d events", FORMAT_MAX_EVENTS);
    AUTO_BUFFER struct buffer attrs = {0};
    AUTO_BUFFER struct buffer ids = {0};
    if (!read_section(&recording->input, header->attrs, "the list of events", &attrs, err))
        return false;
    uint64_t ids_size = 0;
    for (struct cursor in = cursor_over(buffer_bytes(&attrs)); cursor_left(&in) >= header->attr_size;) {
        struct bytes attr = cursor_bytes(&in, header->attr_size - sizeof(struct file_section));
        struct file_section section = take_section(&in);
        if (!read_section(&recording->input, section, "an event's list of ids", &ids, err))
            return false;
        ids_size += ids.size;
        if (ids_size > recording->input.size)
            return error_at(err, section.offset, "the events' lists of ids overlap");
        if (!add_event(recording->events, attr, buffer_bytes(&ids), err))
            return false;
    }
    return true;
}

/* A file that ends among its features still has all its samples, so that is only worth a warning. */
static bool read_features(struct recording *recording, struct error *err)
{
    const struct file_header *header = &recording->header;
    struct file_section entry = {header->data.offset + header->data.size, sizeof entry};
    AUTO_BUFFER struct buffer bytes = {0};
    for (unsigned number = 0; number < FEATURE_COUNT; number++) {
        if (!(header->features[0] >> number & 1))
            continue;
        bool found = read_section(&recording->input, entry, "the list of header sections", &bytes, err);
        struct cursor in = cursor_over(buffer_bytes(&bytes));
        struct file_section section = found ? take_section(&in) : entry;
        if (!found || !read_section(&recording->input, section, "a header section", &bytes, err)) {
            if (range_within(section.offset, section.size, recording->input.size))
                return false;
            warnings_add(recording->model->warnings,
                         "%s: %s; its samples are whole, but names may be missing", recording->name,
                         err->message);
            recording->unfinished = true;
            return true;
        }
        *features_begin(&recording->features, number) = bytes;
        bytes = (struct buffer){0};
        entry.offset += entry.size;
    }
    return true;
}

static bool take_extension(struct recording *recording, uint32_t kind, struct bytes contents,
                           struct error *err)
{
    struct cursor in = cursor_over(contents);
    uint64_t time = cursor_varint(&in);
    if (kind == EXTENSION_WATCH_END && !cursor_overran(&in))
        recording->watched_until = time;
    if (kind == EXTENSION_TOTALS)
        extension_decode_totals(contents, recording->events);
    /* Once workers run, they share the tags. */
    if (kind == EXTENSION_LABELS && !recording->is_open)
        return extension_decode_labels(contents, &recording->features.tags, err);
    if (kind == EXTENSION_WINDOWS)
        buffer_add_bytes(&recording->windows, contents);
    if (kind != EXTENSION_NAMES || !contents.size || recording->has_names)
        return true;
    recording->has_names = true;
    return names_decode(contents, recording->model->objects, err);
}

static bool read_first_extensions(struct recording *recording, struct error *err)
{
    AUTO_BUFFER struct buffer features = {0};
    AUTO_BUFFER struct buffer labels = {0};
    uint64_t offset = recording->header.data.offset;
    if (!extension_read_before(recording->input.fd, &offset, EXTENSION_FEATURES, &features, err))
        return false;
    if (recording->unfinished)
        features_unpack(&recording->features, buffer_bytes(&features));
    return extension_read_before(recording->input.fd, &offset, EXTENSION_LABELS, &labels, err) &&
           extension_decode_labels(buffer_bytes(&labels), &recording->features.tags, err);
}

static bool read_last_extensions(struct recording *recording, struct error *err)
{
    static const enum extension_kind from_the_end[] = {EXTENSION_NAMES, EXTENSION_WATCH_END,
                                                       EXTENSION_TOTALS};
    uint64_t offset = recording->input.size;
    for (size_t i = 0; i < countof(from_the_end); i++) {
        AUTO_BUFFER struct buffer contents = {0};
        if (!extension_read_before(recording->input.fd, &offset, from_the_end[i], &contents, err) ||
            !take_extension(recording, from_the_end[i], buffer_bytes(&contents), err))
            return false;
    }
    return true;
}

/* Decides where the records end, in a file whose writer may have died. */
static uint64_t find_data_end(struct recording *recording)
{
    const struct file_header *header = &recording->header;
    uint64_t file_size = recording->input.size;
    if (!header->data.size && !recording->parts.count) {
        recording->unfinished = true;
        return file_size;
    }
    recording->unfinished =
        !header->features[0] || !range_within(header->data.offset, header->data.size, file_size);
    return MIN(saturating_add(header->data.offset, header->data.size), file_size);
}

static bool read_file_header(struct recording *recording, uint64_t size, struct error *err)
{
    struct stream *input = &recording->input;
    struct file_header *header = &recording->header;
    if (size < offsetof(struct file_header, features))
        return error_at(err, FORMAT_MAGIC_SIZE, "the header claims a size of %" PRIu64 " bytes", size);
    AUTO_BUFFER struct buffer bytes = {0};
    if (!stream_make_seekable(input, err) ||
        !read_section(input, (struct file_section){0, MIN(size, sizeof *header)}, "the header", &bytes, err))
        return false;
    memcpy(header, bytes.data, bytes.size);
    if (!read_attrs(recording, err))
        return false;
    if (header->data.offset > input->size || header->data.offset < bytes.size)
        return error_at(err, offsetof(struct file_header, data),
                        "the records are said to start at %" PRIu64 ", in a file of %" PRIu64 " bytes",
                        header->data.offset, input->size);

    uint64_t end = find_data_end(recording);
    if (recording->unfinished)
        warnings_add(recording->model->warnings,
                     "%s: the recording is unfinished: %s; using every whole record", recording->name,
                     header->data.size > end - header->data.offset
                         ? "its tail is cut off"
                         : "its writer was killed or is still running");
    else if (!read_features(recording, err))
        return false;
    if (features_has(&recording->features, FEATURE_DIRECTORY) && recording->format != RECORDING_DIRECTORY)
        return error_set(err, "it is only the header of a recording; give the directory that holds it");
    if (recording->format == RECORDING_DIRECTORY &&
        !features_has(&recording->features, FEATURE_SAMPLE_TIME) && !recording->unfinished &&
        !features_has(&recording->features, FEATURE_BUILD_ID)) {
        recording->unfinished = true;
        warnings_add(recording->model->warnings,
                     "%s: the recording may be unfinished; using every whole record", recording->name);
    }
    stream_seek(input, header->data.offset, end);
    if (recording->unfinished)
        return read_first_extensions(recording, err);
    if (!read_first_extensions(recording, err))
        warnings_add(recording->model->warnings, "%s: %s; any labels are missing", recording->name,
                     err->message);
    return read_last_extensions(recording, err);
}

static bool take_attr(struct events *events, const struct record *record, struct error *err)
{
    struct cursor in = record_body(record), size_field = in;
    cursor_u32(&size_field); /* the type */
    struct bytes attr = cursor_bytes(&in, cursor_u32(&size_field));
    if (attr.size < PERF_ATTR_SIZE_VER0)
        return error_set(err, "an event's description is cut short");
    return add_event(events, attr, cursor_bytes(&in, cursor_left(&in)), err);
}

static void name_remaining_events(struct recording *recording)
{
    features_name_events(&recording->features, recording->events);
    struct tracepoints *formats = NULL;
    if (features_has(&recording->features, FEATURE_TRACING_DATA))
        formats = tracepoints_parse(buffer_bytes(&recording->features.sections[FEATURE_TRACING_DATA]), NULL,
                                    NULL, &(struct error){0});
    vector_each (item, &recording->events->all) {
        struct event *event = *item;
        if (!event->name && formats && event->attr.type == PERF_TYPE_TRACEPOINT)
            event->name = tracepoints_name(formats, event->attr.config);
        if (!event->name)
            event->name = generic_describe(&event->attr);
    }
    tracepoints_free(formats);
}

static bool check_events(struct recording *recording, struct error *err)
{
    if (!recording->events->all.count)
        return error_at(err, recording->input.offset, "no event has been described");
    if (!events_are_distinct(recording->events))
        return error_set(err, "its events have different layouts, and no id that tells their samples apart");
    name_remaining_events(recording);
    return true;
}

static bool take_late_attr(struct recording *recording, const struct record *record, struct error *err)
{
    if (recording->earlier_events.count == FORMAT_MAX_LATE_EVENTS)
        return error_set(err, "it announces more than the limit of %d events after its start",
                         FORMAT_MAX_LATE_EVENTS);
    struct events *longer = memory_new(struct events);
    vector_each (event, &recording->events->all)
        vector_push(&longer->all, *event);
    map_each (slot, &recording->events->by_id)
        map_put(&longer->by_id, slot->key, slot->value);
    vector_push(&recording->earlier_events, recording->events);
    recording->events = longer;
    return take_attr(longer, record, err) && check_events(recording, err);
}

bool header_take_late_record(struct recording *recording, const struct record *record, struct error *err)
{
    if (record->type == FORMAT_RECORD_ATTR && recording->format == RECORDING_PIPE)
        return take_late_attr(recording, record, err);
    if (record->type == FORMAT_RECORD_BUILD_ID)
        features_read_build_ids(record->bytes, recording->model->objects);
    if (!extension_owns(record))
        return true;
    AUTO_BUFFER struct buffer contents = {0};
    uint32_t kind;
    if (!extension_take(&recording->extension, record, &kind, &contents, err))
        return false;
    return take_extension(recording, kind, buffer_bytes(&contents), err);
}

static bool take_opening_record(struct recording *recording, const struct record *record, struct error *err)
{
    if (record->type == FORMAT_RECORD_ATTR)
        return take_attr(recording->events, record, err);
    struct cursor in = record_body(record);
    uint64_t number = cursor_u64(&in);
    if (record->type == FORMAT_RECORD_FEATURE && number < FEATURE_COUNT) {
        buffer_add_bytes(features_begin(&recording->features, (unsigned)number),
                         cursor_bytes(&in, cursor_left(&in)));
    } else if (record->type == FORMAT_RECORD_EVENT_UPDATE && number == FORMAT_EVENT_UPDATE_NAME) {
        struct event *event = map_get(&recording->events->by_id, cursor_u64(&in));
        const char *name = cursor_string(&in);
        if (event && *name)
            event_set_name(event, name);
    }
    return header_take_late_record(recording, record, err);
}

static bool read_tracing_data(struct recording *recording, uint64_t size, struct error *err)
{
    struct buffer *data = features_begin(&recording->features, FEATURE_TRACING_DATA);
    if (size > FORMAT_MAX_SECTION)
        return error_at(err, recording->input.offset, "the tracepoint formats are over the limit of 1 GiB");
    /* In steps, so that memory is taken for what is there, and not for what is claimed. */
    for (size_t step, got; (step = MIN(size - data->size, MIB)); data->size += got) {
        if (!stream_read(&recording->input, buffer_room(data, step), step, step, &got, err))
            return false;
        if (got < step)
            return error_at(err, recording->input.offset, "it ends inside the tracepoint formats");
    }
    return true;
}

static bool opens_pipe(uint32_t type)
{
    return type >= FORMAT_FIRST_TOOL_RECORD && type < FORMAT_RECORD_TYPES && type != FORMAT_RECORD_AUXTRACE &&
           !format_is_compressed(type);
}

static bool read_pipe_opening(struct recording *recording, struct error *err)
{
    struct stream *input = &recording->input;
    recording->format = RECORDING_PIPE;
    bool complete;
    for (uint64_t size = FORMAT_PIPE_HEADER_SIZE; stream_skip(input, size, &complete, err);) {
        struct bytes next;
        struct record record;
        if (!stream_peek(input, RECORD_HEADER_SIZE, &next, err))
            return false;
        bool opening = next.size == RECORD_HEADER_SIZE && opens_pipe(load_u32(next.data));
        if (opening && !stream_peek(input, record_size(next.data), &next, err))
            return false;
        if (!opening || !record_take(&next, &record))
            return !input->seekable || read_last_extensions(recording, err);

        recording->counts.records[record.type]++;
        if (!take_opening_record(recording, &record, err))
            return error_prefix(err, "at offset %" PRIu64, input->offset);
        size = record.bytes.size;
        if (record.type == FORMAT_RECORD_TRACING_DATA) {
            uint64_t payload = format_payload_size(&record);
            if (!stream_skip(input, size, &complete, err) || !read_tracing_data(recording, payload, err))
                return false;
            size = 0;
        }
    }
    return false;
}

bool header_read(struct recording *recording, struct error *err)
{
    struct bytes start;
    if (!stream_peek(&recording->input, FORMAT_PIPE_HEADER_SIZE, &start, err))
        return false;
    if (start.size < FORMAT_PIPE_HEADER_SIZE)
        return error_at(err, start.size, "it ends inside its header");
    uint64_t size = load_u64(start.data + FORMAT_MAGIC_SIZE);
    bool is_pipe = size == FORMAT_PIPE_HEADER_SIZE;
    bool read = is_pipe ? read_pipe_opening(recording, err) : read_file_header(recording, size, err);
    if (!read)
        return false;
    features_read_build_ids(buffer_bytes(&recording->features.sections[FEATURE_BUILD_ID]),
                            recording->model->objects);
    return check_events(recording, err);
}
