#include "fleet/ingest.h"

#include "base/text.h"
#include "fleet/counts.h"
#include "fleet/stacks.h"
#include "input/input.h"
#include "pipeline/relay.h"
#include "pipeline/sample_tags.h"
#include "profile/builder.h"

#include <inttypes.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define PIECE (64 * KIB)

struct identity {
    bool is_recording;
    XXH128_hash_t hash; /* of its bytes, without any gzip around them */
};

/* Gives each sample to the builder, which is the relay's next, and to the counter. */
struct tee {
    struct relay relay;
    struct branch_adapter adapter;
    struct fleet_counter counter;
};

static bool identify(const char *path, struct identity *identity, struct error *err)
{
    CLEANUP(stream_close) struct stream input = {0};
    struct bytes start;
    /* As in any folder, what a later recording replaced is passed over. */
    if (text_ends_with(path, ".old"))
        return true;
    if (!stream_open_regular(&input, path, err) ||
        !stream_peek(&input, sizeof(struct file_header), &start, err))
        return false;
    identity->is_recording = format_has_magic(start);
    if (!identity->is_recording)
        return !folder_is_named_like_perf_data(path) || error_set(err, "it does not start as perf.data does");
    if (format_starts_directory(start))
        return error_set(err, "it is the header of a directory; record without --threads");
    XXH3_state_t state;
    XXH3_128bits_reset(&state);
    uint8_t piece[PIECE];
    for (size_t got = PIECE; got == PIECE;) {
        if (!stream_read(&input, piece, PIECE, PIECE, &got, err))
            return false;
        XXH3_128bits_update(&state, piece, got);
    }
    identity->hash = XXH3_128bits_digest(&state);
    return !input.is_cut || error_set(err, "the gzip data is cut short");
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    struct tee *tee = container_of(consumer, struct tee, relay.consumer);
    tee->relay.next->sample(tee->relay.next, worker, resolved);
    if (event_carries_waits(resolved->event))
        return;
    tee->counter.tags = sample_tags(worker, resolved);
    tee->adapter.consumer.sample(&tee->adapter.consumer, worker, resolved);
}

/* A part of a file would be counted again with the whole, which has another hash. */
static bool check_complete(const struct recording *recording, struct error *err)
{
    bool is_ours = recording->model->objects->origin.is_amended;
    if (recording->unfinished || (is_ours && !recording->has_names))
        return error_set(err, "it is unfinished: still being written or copied, or cut short");
    return is_ours || recording->format != RECORDING_PIPE ||
           error_set(err, "it is a stream from perf, which does not show whether it is complete");
}

static void add_description(struct json *json, const struct recording *recording, struct fleet_totals totals)
{
    AUTO_BUFFER struct buffer host = {0};
    text_add_printable(&host, features_string(&recording->features, FEATURE_HOSTNAME));
    const char *kernels = host.size ? buffer_terminate(&host) : NULL;
    json_string(json, "host", recording->labelled_host ? recording->labelled_host : kernels);
    struct time_range times = recording->counts.times;
    uint64_t shift = features_wall_shift(&recording->features);
    if (shift && times.first <= times.last)
        json_unsigned(json, "microseconds", (times.first + shift) / 1000);
    json_unsigned(json, "samples", totals.samples);
    json_unsigned(json, "unnamed", totals.unnamed);
    json_unsigned(json, "lost", MIN(recording_lost(recording), INT64_MAX));
}

static bool add_recording(struct fleet_rows *rows, uint64_t source, struct recording *recording,
                          struct error *err)
{
    CLEANUP(profile_close) struct profile profile;
    struct profile_builder builder;
    profile_open(&profile, 1);
    builder_open(&builder, &profile, FLEET_DETAILS);
    struct tee tee = {relay_to(&builder.consumer)};
    tee.relay.consumer.sample = take_sample;
    tee.relay.consumer.granularity = GRANULARITY_ADDRESS;
    fleet_counter_open(&tee.counter);
    branch_adapter_open(&tee.adapter, &tee.counter.consumer, recording->events, 1);

    bool read = recording_run(recording, &(struct recording_pass){&tee.relay.consumer, NULL, 1}, err) &&
                check_complete(recording, err);
    builder_close(&builder, read ? recording->model->frames : NULL);
    if (read) {
        add_description(&rows->kinds[FLEET_RECORDINGS], recording,
                        fleet_add_stacks(rows, source, &profile, recording->events));
        fleet_add_counts(rows, source, &tee.counter);
    }
    branch_adapter_close(&tee.adapter);
    fleet_counter_close(&tee.counter);
    return read;
}

static bool add_file(struct fleet_rows *rows, const char *path, uint64_t source, struct objects *library,
                     struct error *err)
{
    struct identity identity = {0};
    if (!identify(path, &identity, err))
        return false;
    if (!identity.is_recording)
        return true;
    struct recording *recording = recording_open(path, &library->search, library->warnings, err);
    if (!recording)
        return false;
    recording->model->objects->library = library;
    bool added = add_recording(rows, source, recording, err);
    recording_close(recording);
    if (added)
        buffer_format(json_value(&rows->kinds[FLEET_RECORDINGS], "id"), "\"%016" PRIx64 "%016" PRIx64 "\"",
                      identity.hash.high64, identity.hash.low64);
    return added;
}

/* Messages may start with the path, which means nothing to the user. */
static const char *after_path(const char *message, const char *path)
{
    bool has_path = text_starts_with(message, path) && text_starts_with(message + strlen(path), ": ");
    return has_path ? message + strlen(path) + strlen(": ") : message;
}

void fleet_ingest(struct fleet_rows *rows, const char *path, uint64_t source, struct objects *library)
{
    struct json *json = &rows->kinds[FLEET_RECORDINGS];
    struct error err;
    json_open(json, NULL, '{');
    json_unsigned(json, "source", source);
    if (!add_file(rows, path, source, library, &err))
        json_string(json, "error", after_path(err.message, path));
    CLEANUP(string_vector_free) string_vector warnings = {0};
    warnings_take(library->warnings, &warnings);
    json_open(json, "warnings", '[');
    vector_each (warning, &warnings)
        json_string(json, NULL, after_path(*warning, path));
    json_close(json, ']');
    fleet_end_row(json);
}
