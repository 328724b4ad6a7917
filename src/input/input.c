#include "input/input.h"

#include "base/file.h"
#include "base/tags.h"
#include "base/text.h"
#include "binary/same_boot.h"
#include "event/kernel.h"
#include "input/pprof/message.h"
#include "input/pprof/source.h"
#include "input/text/detect.h"
#include "input/text/source.h"
#include "perfdata/read/dispatch.h"
#include "perfdata/read/header.h"
#include "pipeline/stack_filter.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/utsname.h>
#include <time.h>

static bool open_directory(struct recording *recording, struct error *err)
{
    AUTO_FREE char *header = memory_format("%s/" FORMAT_DIRECTORY_HEADER, recording->name);
    int fd = file_open_regular(AT_FDCWD, header, 0, NULL);
    if (fd < 0)
        return error_system(err, errno,
                            "it is a directory, but not a recording: cannot open " FORMAT_DIRECTORY_HEADER
                            " in it");
    stream_adopt(&recording->input, fd, header);
    CLEANUP(string_vector_free) string_vector names = {0};
    if (!file_list(AT_FDCWD, recording->name, &names))
        return error_system(err, errno, "cannot list it");
    vector_each (name, &names) {
        uint64_t number;
        if (text_starts_with(*name, FORMAT_DIRECTORY_HEADER ".") &&
            text_to_unsigned(*name + sizeof FORMAT_DIRECTORY_HEADER, &number))
            vector_push(&recording->parts, memory_format("%s/%s", recording->name, *name));
    }
    recording->format = RECORDING_DIRECTORY;
    return true;
}

static bool open_input(struct recording *recording, const struct member *member, struct error *err)
{
    struct stat status;
    if (member->spool) {
        stream_adopt(&recording->input, fcntl(member->spool, F_DUPFD_CLOEXEC, 0), recording->name);
        recording->input.is_cut = member->is_cut;
        return true;
    }
    if (!text_equal(member->path, "-") && stat(member->path, &status) == 0 && S_ISDIR(status.st_mode))
        return open_directory(recording, err);
    return (member->found ? stream_open_regular : stream_open)(&recording->input, member->path, err);
}

static bool read_start(struct recording *recording, struct error *err)
{
    struct bytes start;
    if (!stream_peek(&recording->input, FORMAT_PIPE_HEADER_SIZE, &start, err))
        return false;
    if (!start.size)
        return error_set(err, "it is empty");
    if (bytes_start_with(start, FORMAT_MAGIC_SWAPPED, FORMAT_MAGIC_SIZE))
        return error_set(err,
                         "it was recorded on a %s-endian machine, and the other byte order is not supported",
                         __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? "big" : "little");
    if (bytes_start_with(start, FORMAT_MAGIC_ANCIENT, FORMAT_MAGIC_SIZE))
        return error_set(err,
                         "it is in perf's first format (" FORMAT_MAGIC_ANCIENT "), which is not supported");
    if (bytes_start_with(start, FORMAT_MAGIC, FORMAT_MAGIC_SIZE))
        return header_read(recording, err);
    if (recording->format == RECORDING_DIRECTORY)
        return error_at(err, 0, "its file '" FORMAT_DIRECTORY_HEADER "' is not perf.data");
    recording->format = RECORDING_PPROF;
    return pprof_recognizes(&recording->input) || text_detect(recording, err);
}

static void set_origin(struct recording *recording)
{
    struct utsname here;
    uname(&here);
    const char *host = features_string(&recording->features, FEATURE_HOSTNAME);
    const struct perf_event_attr *attr = &recording->events->all.items[0]->attr;
    recording->model->objects->origin = (struct object_origin){
        .same_host = text_equal(host, here.nodename),
        .other_host = *host && !text_equal(host, here.nodename),
        .same_release = text_equal(features_string(&recording->features, FEATURE_OS_RELEASE), here.release),
        .monotonic_clock = attr->use_clockid && attr->clockid == CLOCK_MONOTONIC,
        .is_amended = text_starts_with(features_string(&recording->features, FEATURE_VERSION), "ringside "),
    };
    /* perf leaves the limit on callchains to the kernel, and does not write it down. */
    vector_each (event, &recording->events->all)
        if (recording->model->objects->origin.same_host && !(*event)->attr.sample_max_stack &&
            ((*event)->attr.sample_type & PERF_SAMPLE_CALLCHAIN))
            (*event)->local_max_stack = (uint32_t)kernel_setting(&kernel_real, "perf_event_max_stack", 0);
    struct stat status;
    if (!recording->input.seekable || fstat(recording->input.fd, &status) != 0)
        return;
    struct object_origin *origin = &recording->model->objects->origin;
    origin->written = status.st_mtim;
    if (!features_has(&recording->features, FEATURE_OS_RELEASE))
        same_boot_date_file(origin, recording->input.fd, attr->use_clockid ? attr->clockid : CLOCK_MONOTONIC);
}

struct recording *recording_open(const char *path, const struct object_search *search,
                                 struct warnings *warnings, struct error *err)
{
    return recording_open_member(&(struct member){(char *)path}, search, warnings, err);
}

struct recording *recording_open_member(const struct member *member, const struct object_search *search,
                                        struct warnings *warnings, struct error *err)
{
    const char *path = member->path;
    struct recording *recording = memory_new(struct recording);
    recording->name = memory_string(text_equal(path, "-") ? "standard input" : path);
    recording->events = memory_new(struct events);
    recording->model = model_new(search, warnings);
    recording->counts.times.first = UINT64_MAX;
    if (!open_input(recording, member, err) || !read_start(recording, err)) {
        (void)error_prefix(err, "%s", recording->name);
        recording_close(recording);
        return NULL;
    }
    if (!recording_is_text(recording))
        set_origin(recording);
    struct bytes host = tags_find(tags_in(&recording->features.tags), TAG_HOST);
    if (host.size)
        recording->labelled_host = model_intern_comm(recording->model, (const char *)host.data, host.size);
    recording->is_open = true;
    return recording;
}

void recording_close(struct recording *recording)
{
    if (!recording)
        return;
    vector_each (list, &recording->earlier_events) {
        (*list)->all.count = 0; /* the latest list owns the events */
        events_free(*list);
        free(*list);
    }
    vector_free(&recording->earlier_events);
    events_free(recording->events);
    free(recording->events);
    model_free(recording->model);
    stream_close(&recording->input);
    string_vector_free(&recording->parts);
    features_free(&recording->features);
    buffer_free(&recording->extension.packed);
    buffer_free(&recording->windows);
    vector_free(&recording->counts.samples);
    vector_free(&recording->counts.whole_sizes);
    arena_free(&recording->sources);
    free(recording->name);
    free(recording);
}

static const struct arch *find_arch(const struct recording *recording, const struct consumer *consumer)
{
    const char *machine = features_string(&recording->features, FEATURE_ARCH);
    const struct arch *arch = *machine ? arch_of_uname(machine) : arch_of_host();
    if (arch)
        return arch;
    vector_each (event, &recording->events->all)
        if (consumer->wants_stacks && event_copies_stacks(&(*event)->attr))
            warnings_add(recording->model->warnings,
                         "%s: stack copies from %s cannot be unwound, so callers are missing",
                         recording->name, machine);
    return NULL;
}

static void warn_of_omissions(const struct recording *recording)
{
    struct warnings *warnings = recording->model->warnings;
    const struct recording_counts *counts = &recording->counts;
    const char *name = recording->name;
    uint64_t lost = recording_lost(recording);
    recording_warn_if_cut(recording);
    if (lost)
        warnings_add(warnings, "%s: %" PRIu64 " records were lost while recording", name, lost);
    if (counts->unmatched_samples)
        warnings_add(warnings, "%s: %" PRIu64 " samples belong to no event in the header, and were left out",
                     name, counts->unmatched_samples);
    if (counts->lost_synthetic)
        warnings_add(warnings, "%s: %" PRIu64 " trace events were lost while recording, so spans have gaps",
                     name, counts->lost_synthetic);
    if (counts->synthetic[0])
        warnings_add(warnings,
                     "%s: %" PRIu64 " trace events are damaged or from a later ringside, and were left out",
                     name, counts->synthetic[0]);
    if (counts->trace_bytes)
        warnings_add(warnings,
                     "%s: skipped %" PRIu64 " bytes of hardware trace (AUXTRACE), which is not decoded", name,
                     counts->trace_bytes);
}

static bool run_source(struct recording *recording, const struct recording_pass *pass,
                       struct pipeline *pipeline, struct error *err)
{
    if (recording->format == RECORDING_PPROF)
        return pprof_source_run(recording, pipeline, err);
    if (recording_is_text(recording))
        return text_source_run(recording, pipeline, err);
    pipeline->arch = find_arch(recording, pass->consumer);
    /* The names that our recorder stores are for the very addresses that were sampled, and may come last. */
    bool names_come_last = recording->model->objects->origin.is_amended &&
                           (recording->format == RECORDING_PIPE || recording->unfinished);
    pipeline->granularity = names_come_last ? GRANULARITY_ADDRESS : pipeline->consumer->granularity;
    return dispatch_run(recording, pipeline, pass->ordered, err);
}

bool recording_run(struct recording *recording, const struct recording_pass *pass, struct error *err)
{
    struct pipeline pipeline = {.consumer = pass->consumer,
                                .model = recording->model,
                                .filter = pass->filter,
                                .jobs = pass->jobs,
                                .tags = tags_in(&recording->features.tags),
                                .host = recording_host(recording)};
    struct stack_filter *stacks = stack_filter_new(&pipeline, &recording->sources, &recording->lock);
    bool done = run_source(recording, pass, &pipeline, err);
    stack_filter_free(stacks, &pipeline);
    if (!done)
        return false;
    recording->counts.any_taken = pipeline.any_taken;
    warn_of_omissions(recording);
    return true;
}
