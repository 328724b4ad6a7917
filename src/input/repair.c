#include "input/repair.h"

#include "base/file.h"
#include "base/path.h"
#include "perfdata/write/encoder.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

static int open_to_repair(const char *given, struct error *err)
{
    AUTO_PATH struct path path = {0};
    return path_open(&path, given, err) ? path_write(&path, O_NONBLOCK, err) : -1;
}

static bool cut_parts(const struct recording *recording, struct error *err)
{
    for (size_t i = 0; i < recording->parts.count; i++) {
        const char *path = recording->parts.items[i];
        AUTO_CLOSE int fd = open_to_repair(path, err);
        if (fd < 0)
            return false;
        if (ftruncate(fd, (off_t)recording->counts.whole_sizes.items[i + 1]) != 0)
            return error_system(err, errno, "cannot repair %s", path);
    }
    return true;
}

static bool can_be_completed(const struct recording *recording, struct error *err)
{
    vector_each (event, &recording->events->all)
        if ((*event)->attr.type == PERF_TYPE_TRACEPOINT &&
            !features_has(&recording->features, FEATURE_TRACING_DATA))
            return error_set(
                err, "cannot repair %s: the format of its tracepoints was never written, and perf needs it",
                recording->name);
    if (recording->header.size < sizeof recording->header)
        return error_set(err, "cannot repair %s: its header is too old to hold features", recording->name);
    return true;
}

static bool complete(struct recording *recording, const struct encoder *encoder, struct error *err)
{
    if (!can_be_completed(recording, err))
        return false;
    AUTO_CLOSE int fd = open_to_repair(recording->input.name, err);
    if (fd < 0)
        return false;

    struct features *features = &recording->features;
    if (!features_has(features, FEATURE_EVENT_DESCRIPTIONS))
        features_describe_events(features, recording->events);
    const uint64_t *records = recording->counts.records;
    if (records[FORMAT_RECORD_COMPRESSED] + records[FORMAT_RECORD_COMPRESSED2] &&
        !features_has(features, FEATURE_COMPRESSED))
        features_describe_compression(features, 1, 64 * MIB);
    AUTO_BUFFER struct buffer names = {0};
    encoder_conclude(encoder, recording->model, false, features, &names);

    struct file_header *header = &recording->header;
    header->data.size = recording->counts.whole_sizes.items[0] - header->data.offset;
    if (!header->data.size && !recording->parts.count)
        return error_set(err, "cannot repair %s: it holds no whole record", recording->name);
    return cut_parts(recording, err) && (writer_complete_file(fd, header, features, buffer_bytes(&names)) ||
                                         error_system(err, errno, "cannot repair %s", recording->name));
}

static bool is_same_file(int fd, int other_fd)
{
    struct stat status, other;
    return fstat(fd, &status) == 0 && fstat(other_fd, &other) == 0 && file_status_is_same(&status, &other);
}

static bool repair(struct recording *recording, const char *path, struct repair_result *result,
                   struct error *err)
{
    /* A recorder holds this lock for as long as it lives. */
    AUTO_CLOSE int guard = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (guard >= 0 && flock(guard, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return error_set(err, "cannot repair %s: it is still being recorded", recording->name);
    /* Gzip and pipes are read from a temporary copy. */
    bool is_original = recording->format == RECORDING_FILE && is_same_file(guard, recording->input.fd);
    if (!is_original && recording->format != RECORDING_DIRECTORY)
        return error_set(err, "cannot repair %s: only a perf.data file or directory has a header to complete",
                         recording->name);

    struct encoder encoder;
    struct recording_pass pass = {&encoder.consumer, NULL, thread_usable_cpus(), false};
    encoder_open(&encoder, recording->events, NULL, NULL, pass.jobs);
    bool done = recording_run(recording, &pass, err) &&
                (!recording->unfinished || complete(recording, &encoder, err));
    *result = (struct repair_result){recording->unfinished, recording->counts.records[PERF_RECORD_SAMPLE]};
    encoder_close(&encoder);
    return done;
}

bool repair_recording(const char *path, const struct object_search *search, struct warnings *warnings,
                      struct repair_result *result, struct error *err)
{
    struct recording *recording = recording_open(path, search, warnings, err);
    bool done = recording && repair(recording, path, result, err);
    recording_close(recording);
    return done;
}
