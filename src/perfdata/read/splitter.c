#include "perfdata/read/splitter.h"

#include "base/file.h"
#include "base/unpacking.h"
#include "perfdata/read/header.h"

#include <errno.h>
#include <inttypes.h>
#include <zstd.h>

static const char *file_name(const struct splitter *splitter)
{
    const struct recording *recording = splitter->recording;
    return splitter->parts_opened ? recording->parts.items[splitter->parts_opened - 1] : recording->name;
}

/* For records that stay as the file has them. */
static struct chunk_origin plain_origin(const struct splitter *splitter)
{
    const struct stream *input = splitter->input;
    bool reopen = input == &splitter->part;
    return (struct chunk_origin){file_name(splitter), input->offset,
                                 input->seekable && !reopen ? input->fd : -1, reopen};
}

static void use_input(struct splitter *splitter, struct stream *input)
{
    splitter->input = input;
    splitter->readahead.input = input->seekable ? input : NULL;
    splitter->readahead.origin = plain_origin(splitter);
}

void splitter_open(struct splitter *splitter, struct recording *recording, struct chunk_store *store,
                   unsigned jobs)
{
    *splitter = (struct splitter){.recording = recording, .store = store};
    splitter->readahead = (struct readahead){store, jobs > 1 ? 2 * (size_t)jobs : 0};
    use_input(splitter, &recording->input);
    splitter->by_position = !events_are_timed(recording->events);
    splitter->copying = splitter->stitching = stitch_is_needed(recording->events);
    /* Rounds say nothing across a directory's files, nor of rings that were saved newest first. */
    splitter->trusts_rounds = !recording->parts.count;
    vector_each (event, &recording->events->all)
        splitter->trusts_rounds &= !(*event)->attr.write_backward;
}

void splitter_close(struct splitter *splitter)
{
    chunk_free_all(splitter->store, &splitter->made);
    chunk_free(splitter->store, splitter->open);
    stitch_finish(&splitter->stitcher, &splitter->stitched);
    buffer_free(&splitter->stitched);
    buffer_free(&splitter->unpacked);
    ZSTD_freeDCtx(splitter->unpacker);
    chunk_free_all(splitter->store, &splitter->readahead.blocks);
    stream_close(&splitter->part);
}

static void begin_chunk(struct splitter *splitter, struct chunk *chunk, struct chunk_origin origin)
{
    splitter->open = chunk;
    chunk->size = 0;
    chunk->position = splitter->position;
    chunk->origin = origin;
}

static void finish_chunk(struct splitter *splitter)
{
    struct chunk *chunk = splitter->open;
    splitter->open = NULL;
    if (chunk && chunk->first_time != UINT64_MAX) {
        splitter->position += chunk->size;
        vector_push(&splitter->made, chunk);
    } else {
        chunk_free(splitter->store, chunk);
    }
}

static inline uint64_t extend_times(struct splitter *splitter, uint64_t timestamp)
{
    struct chunk *chunk = splitter->open;
    uint64_t time = splitter->by_position ? chunk->position + chunk->size : MIN(timestamp, UINT64_MAX - 1);
    chunk->first_time = MIN(chunk->first_time, time);
    chunk->last_time = MAX(chunk->last_time, time);
    splitter->latest = MAX(splitter->latest, time);
    return time;
}

static void count_group_members(struct recording *recording, const struct event *leader,
                                const struct record *record)
{
    struct sample sample;
    struct sample_counter counter;
    if (!sample_decode(&leader->attr, record, &sample))
        return;
    for (size_t i = 0; sample_counter(&leader->attr, &sample, i, &counter); i++) {
        const struct event *member = map_get(&recording->events->by_id, counter.id);
        if (member && counter.value)
            recording_count_samples(recording, member, 1);
    }
}

static void count_synthetic(struct splitter *splitter, const struct event *event, const struct record *record)
{
    struct recording_counts *counts = &splitter->recording->counts;
    uint64_t time = extend_times(splitter, event_sample_time(event, record));
    struct sample sample = {0};
    struct synthetic synthetic;
    bool known =
        sample_decode_next(&event->attr, record, &sample) && synthetic_decode(sample.raw, &synthetic);
    counts->synthetic[known ? synthetic.kind : 0]++;
    if (known && synthetic.kind == SYNTHETIC_LOST)
        counts->lost_synthetic += (uint64_t)synthetic.value;
    if (known && event_carries_waits(event)) {
        recording_count_samples(splitter->recording,
                                splitter->recording->events->all.items[event->counted_as], 1);
        counts->waits++;
    }
    if (known && splitter->follows_spans)
        model_apply_span(splitter->recording->model, sample.identity.tid, time, &synthetic);
}

static inline void count_sample(struct splitter *splitter, const struct record *record)
{
    struct recording *recording = splitter->recording;
    struct recording_counts *counts = &recording->counts;
    const struct event *event = events_find_for_sample(recording->events, record);
    if (unlikely(event && event->synthetic)) {
        count_synthetic(splitter, event, record);
        return;
    }
    counts->records[PERF_RECORD_SAMPLE]++;
    if (unlikely(!event)) {
        counts->unmatched_samples++;
        return;
    }
    if (unlikely(event_samples_counters(&event->attr)))
        count_group_members(recording, event, record);
    else if (likely(event->index < counts->samples.count))
        counts->samples.items[event->index]++;
    else
        recording_count_samples(recording, event, 1);
    uint64_t time = event_sample_time(event, record);
    counts->times.first = MIN(counts->times.first, time);
    counts->times.last = MAX(counts->times.last, time);
    extend_times(splitter, time);
}

/* Counts a record that is about to join the open chunk. */
static bool take_other(struct splitter *splitter, const struct record *record, struct error *err)
{
    struct recording *recording = splitter->recording;
    struct recording_counts *counts = &recording->counts;
    counts->records[format_record_name(record->type) ? record->type : 0]++;
    if (record->type == FORMAT_RECORD_FINISHED_ROUND && splitter->trusts_rounds) {
        /* Every ring was drained in this round, so nothing older than the end of the last can follow. */
        splitter->flush_time = splitter->latest_at_last_round;
        splitter->latest_at_last_round = splitter->latest;
    }
    if (record->type >= FORMAT_FIRST_TOOL_RECORD)
        return header_take_late_record(recording, record, err);
    if (!format_record_name(record->type))
        return true;

    uint64_t time = extend_times(splitter, events_other_time(recording->events, record));
    if (record->type == PERF_RECORD_LOST)
        counts->lost += sideband_lost_count(record);
    else if (record->type == PERF_RECORD_LOST_SAMPLES)
        counts->lost_samples += sideband_lost_count(record);
    if (!record_is_in(record, SIDEBAND_TYPES))
        return true;
    if (!sideband_is_valid(record))
        return error_set(err, "a %s record of %zu bytes is too short for its fields",
                         format_record_name(record->type), record->bytes.size);
    model_queue(recording->model, record, time);
    return true;
}

static inline bool add_record(struct splitter *splitter, const struct record *record, struct error *err)
{
    if (likely(record->type == PERF_RECORD_SAMPLE))
        count_sample(splitter, record);
    else if (!take_other(splitter, record, err))
        return false;
    splitter->open->size += record->bytes.size;
    return true;
}

static bool copy_records(struct splitter *splitter, struct bytes records, struct error *err)
{
    for (struct record record; record_take(&records, &record);) {
        if (splitter->open && splitter->open->size + record.bytes.size > CHUNK_CAPACITY) {
            /* One compressed record can fill any number of chunks. */
            if (!chunk_spill(splitter->store, splitter->open, err))
                return false;
            finish_chunk(splitter);
        }
        if (!splitter->open) {
            begin_chunk(splitter, chunk_new(splitter->store),
                        (struct chunk_origin){file_name(splitter), splitter->copy_offset, -1});
            splitter->open->rewritten = true;
        }
        memcpy(splitter->open->data + splitter->open->size, record.bytes.data, record.bytes.size);
        if (!add_record(splitter, &record, err))
            return false;
    }
    return true;
}

static bool stitch_and_copy(struct splitter *splitter, const struct record *record, struct error *err)
{
    if (!splitter->stitching)
        return copy_records(splitter, record->bytes, err);
    splitter->stitched.size = 0;
    stitch_record(&splitter->stitcher, splitter->recording->events, record, &splitter->stitched);
    return copy_records(splitter, buffer_bytes(&splitter->stitched), err);
}

/* A file's compressed records form one stream, and a record inside may span two of them. */
static bool decompress(struct splitter *splitter, const struct record *outer, struct error *err)
{
    struct cursor in = record_body(outer);
    struct bytes packed =
        cursor_bytes(&in, outer->type == FORMAT_RECORD_COMPRESSED2 ? cursor_u64(&in) : cursor_left(&in));
    if (cursor_overran(&in))
        return error_set(err, "a compressed record claims more data than it holds");
    if (!splitter->unpacker)
        splitter->unpacker = ZSTD_createDCtx();
    if (!splitter->unpacker)
        memory_exhausted(CHUNK_CAPACITY);
    splitter->recording->counts.records[outer->type]++;
    splitter->packed_size += packed.size;

    struct buffer *unpacked = &splitter->unpacked;
    ZSTD_inBuffer from = {packed.data, packed.size, 0};
    for (bool full = true; full || from.pos < from.size;) {
        ZSTD_outBuffer to = {buffer_room(unpacked, CHUNK_CAPACITY), CHUNK_CAPACITY, 0};
        size_t result = ZSTD_decompressStream(splitter->unpacker, &to, &from);
        if (ZSTD_isError(result))
            return error_set(err, "cannot unpack the compressed data, which may be damaged: %s",
                             ZSTD_getErrorName(result));
        splitter->unpacked_size += to.pos;
        if (!unpacking_is_allowed(splitter->unpacked_size, splitter->packed_size, UNPACKING_RATIO_OF_RECORDS))
            return error_set(err, "the compressed data unpacks to " UNPACKING_LIMIT_TEXT,
                             UNPACKING_RATIO_OF_RECORDS);
        full = to.pos == to.size;
        unpacked->size += to.pos;
        struct bytes rest = buffer_bytes(unpacked);
        for (struct record record; record_take(&rest, &record);)
            if (!stitch_and_copy(splitter, &record, err))
                return false;
        if (rest.size >= RECORD_HEADER_SIZE && record_size(rest.data) < RECORD_HEADER_SIZE)
            return error_set(err, "a record inside the compressed data claims a size of %zu bytes",
                             record_size(rest.data));
        buffer_drop_front(unpacked, unpacked->size - rest.size);
    }
    return true;
}

static bool open_next_part(struct splitter *splitter, struct error *err)
{
    const char *path = splitter->recording->parts.items[splitter->parts_opened++];
    stream_close(&splitter->part);
    int fd = file_open_regular(AT_FDCWD, path, 0, NULL), code = errno;
    stream_adopt(&splitter->part, fd, path);
    splitter->part.progress = splitter->recording->input.progress;
    use_input(splitter, &splitter->part);
    if (splitter->unpacker)
        ZSTD_DCtx_reset(splitter->unpacker, ZSTD_reset_session_only);
    return fd >= 0 || error_system(err, code, "cannot open it");
}

/* `left` is what remains of the input: nothing, or the start of a record that is not whole. */
static bool end_input(struct splitter *splitter, struct bytes left, struct error *err)
{
    struct recording *recording = splitter->recording;
    const struct stream *input = splitter->input;
    bool bad_size = left.size >= RECORD_HEADER_SIZE && record_size(left.data) < RECORD_HEADER_SIZE;
    bool length_is_known =
        input == &recording->input && recording->format != RECORDING_PIPE && !recording->unfinished;
    /* A crash can leave zeros where the last writes should be. */
    if (bad_size && !(recording->unfinished && load_u64(left.data) == 0))
        return error_at(err, input->offset, "a record claims a size of %zu bytes", record_size(left.data));
    if (left.size && length_is_known)
        return error_at(err, input->offset, "a record runs past the end of the data");
    if (left.size || splitter->unpacked.size) {
        recording->unfinished = true;
        warnings_add(recording->model->warnings,
                     "%s: cut short: the record at offset %" PRIu64 " is not whole; using those before it",
                     input->name, input->offset);
    }
    vector_push(&recording->counts.whole_sizes, input->offset);
    splitter->unpacked.size = 0;
    finish_chunk(splitter);
    if (splitter->parts_opened < recording->parts.count)
        return open_next_part(splitter, err);
    splitter->finished = true;
    splitter->stitched.size = 0;
    stitch_finish(&splitter->stitcher, &splitter->stitched);
    return copy_records(splitter, buffer_bytes(&splitter->stitched), err);
}

/* The slow way, for any record at all. */
static bool copy_one_record(struct splitter *splitter, struct error *err)
{
    struct stream *input = splitter->input;
    struct bytes next;
    if (!stream_peek(input, RECORD_HEADER_SIZE, &next, err) ||
        (next.size == RECORD_HEADER_SIZE &&
         !stream_peek(input, MAX(record_size(next.data), RECORD_HEADER_SIZE), &next, err)))
        return false;
    struct record record;
    if (!record_take(&next, &record))
        return end_input(splitter, next, err);

    uint64_t offset = splitter->copy_offset = input->offset, payload = format_payload_size(&record);
    bool compressed = format_is_compressed(record.type), complete;
    splitter->copying |= compressed;
    bool copied = compressed ? decompress(splitter, &record, err) : stitch_and_copy(splitter, &record, err);
    if (!copied)
        return error_prefix(err, "at offset %" PRIu64, offset);
    if (record.type == FORMAT_RECORD_AUXTRACE)
        splitter->recording->counts.trace_bytes += payload;
    if (!stream_skip(input, saturating_add(record.bytes.size, payload), &complete, err))
        return false;
    if (complete)
        return true;
    input->limit = input->offset = offset;
    return end_input(splitter, bytes_of("", 1), err);
}

/* Adds the records of the open chunk's scan to it. */
static bool take_scan(struct splitter *splitter, struct error *err)
{
    struct chunk *chunk = splitter->open;
    struct recording *recording = splitter->recording;
    struct recording_counts *counts = &recording->counts;
    for (size_t event = 0; event < chunk->scan.samples.count; event++) {
        uint32_t samples = chunk->scan.samples.items[event];
        counts->records[PERF_RECORD_SAMPLE] += samples;
        if (samples)
            recording_count_samples(recording, recording->events->all.items[event], samples);
    }
    vector_each (step, &chunk->scan.steps) {
        if (step->samples_size) {
            counts->times.first = MIN(counts->times.first, step->times.first);
            counts->times.last = MAX(counts->times.last, step->times.last);
            extend_times(splitter, step->times.first);
            chunk->size += step->samples_size - 1;
            extend_times(splitter, step->times.last);
            chunk->size++;
        }
        if (!step->other_size)
            continue;
        struct record record = record_at(chunk->data + chunk->size);
        if (!add_record(splitter, &record, err))
            return error_prefix(err, "at offset %" PRIu64, chunk->origin.offset + chunk->size);
    }
    return true;
}

/* The quick way: read straight into a chunk, and leave the records where they land. */
static bool read_plain_records(struct splitter *splitter, struct error *err)
{
    struct stream *input = splitter->input;
    struct chunk_origin origin = plain_origin(splitter);
    struct chunk *arrived = readahead_take(&splitter->readahead),
                 *chunk = arrived ? arrived : chunk_new(splitter->store);
    size_t size = chunk->size;
    begin_chunk(splitter, chunk, origin);
    if (!arrived && !stream_read(input, chunk->data, RECORD_HEADER_SIZE, CHUNK_CAPACITY, &size, err))
        return false;
    struct record_scan *scan = &chunk->scan;
    if (scan->records.data != chunk->data || scan->events != splitter->recording->events) {
        chunk->is_indexed = false;
        scan_begin(scan, splitter->recording->events, chunk->data);
        scan_records(scan, bytes_of(chunk->data, size));
    }
    if (!take_scan(splitter, err))
        return false;
    stream_unread(input, bytes_of(chunk->data + chunk->size, size - chunk->size));
    bool any_plain = chunk->size;
    finish_chunk(splitter);
    return any_plain || copy_one_record(splitter, err);
}

static bool read_some(struct splitter *splitter, struct error *err)
{
    if (!splitter->copying)
        return read_plain_records(splitter, err);
    /* Stop at a chunk's worth, or when a pipe has nothing more to give at once. */
    for (const struct stream *input = splitter->input; !splitter->finished && !splitter->made.count;) {
        if (!copy_one_record(splitter, err))
            return false;
        if (!input->seekable && input->ahead_used == input->ahead.size &&
            splitter->flush_time > splitter->watermark)
            break;
    }
    return true;
}

bool splitter_step(struct splitter *splitter, struct error *err)
{
    if (!read_some(splitter, err))
        return error_prefix(err, "%s", file_name(splitter));
    bool keeps_open = splitter->copying && !splitter->finished && !splitter->by_position &&
                      splitter->flush_time <= splitter->watermark;
    if (keeps_open)
        return true;
    finish_chunk(splitter);
    uint64_t watermark = splitter->by_position ? splitter->latest : splitter->flush_time;
    if (splitter->stitching && !splitter->by_position) {
        uint64_t waiting = stitch_earliest_waiting(&splitter->stitcher, watermark);
        watermark = MIN(watermark, MAX(waiting, 1) - 1);
    }
    splitter->watermark = splitter->finished ? UINT64_MAX : MAX(splitter->watermark, watermark);
    return true;
}
