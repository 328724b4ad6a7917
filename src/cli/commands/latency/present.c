/* The end of every run: the summary, the traces, and the recording of the windows. */
#include "cli/commands/latency/latency.h"

#include "cli/console.h"
#include "latency/excerpt.h"
#include "perfdata/extension.h"
#include "perfdata/write/encoder.h"
#include "perfdata/write/rescue.h"
#include "view/text/latency_summary.h"
#include "view/text/latency_trace.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

static bool is_brief(const struct latency *latency)
{
    return !latency->prints_all && output_standard().columns;
}

/* `copy` is as for an excerpt. */
static bool make_traces(struct latency *latency, struct replay *replay, struct consumer *copy,
                        struct error *err)
{
    const struct latency_stats *stats = &latency->finder.stats;
    const struct buffer *formats = &replay->features->sections[FEATURE_TRACING_DATA];
    CLEANUP(excerpt_close) struct excerpt excerpt;
    excerpt_open(&excerpt, stats, replay->run, formats, copy);
    if (excerpt.traces.count && !replay->play(replay, &excerpt.consumer, err))
        return false;
    CLEANUP(latency_names_close) struct latency_names names;
    latency_names_open(&names, replay->model, buffer_bytes(formats),
                       features_string(replay->features, FEATURE_ARCH));
    vector_each (trace, &excerpt.traces) {
        window_trace_finish(trace);
        latency_trace_format(&names, trace, stats->worst.count, replay->name, is_brief(latency));
    }
    return true;
}

static bool write_window_list(const struct latency_stats *stats, struct writer *writer, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    AUTO_BUFFER struct buffer extension = {0};
    latency_stats_encode_windows(stats, &list);
    extension_encode(EXTENSION_WINDOWS, buffer_bytes(&list), &extension);
    return writer_append(writer, 0, buffer_bytes(&extension), &(struct writer_scratch){0}, err);
}

static void date_by_last_window(const struct latency_stats *stats, struct features *features)
{
    uint64_t last = 0;
    vector_each (window, &stats->worst)
        last = MAX(last, (*window)->interval.end.time);
    if (last)
        features_set_capture_time(features, last);
}

/* What was watched live cannot be had again, so it is worth a place that the user did not ask for. */
static void open_elsewhere(struct latency *latency, struct replay *replay, struct writer_options options,
                           const struct error *cause)
{
    CLEANUP(string_vector_free) string_vector paths = {0};
    rescue_add_paths(latency->output_path, &paths);
    vector_each (path, &paths) {
        options.path = *path;
        if (!latency->writer && access(*path, F_OK) != 0)
            latency->writer = writer_open(&options, replay->events, replay->features, &(struct error){0});
    }
    if (latency->writer)
        console_say("%s", cause->message);
}

bool latency_replay(struct latency *latency, struct replay *replay, struct error *err)
{
    if (!latency->output_path)
        return make_traces(latency, replay, NULL, err);
    struct writer_options options = {latency->output_path, .starts_hidden = true,
                                     .warnings = &latency->inputs.warnings};
    date_by_last_window(&latency->finder.stats, replay->features);
    latency->writer = writer_open(&options, replay->events, replay->features, err);
    if (!latency->writer && !latency->inputs.paths.count)
        open_elsewhere(latency, replay, options, err);
    if (!latency->writer || !write_window_list(&latency->finder.stats, latency->writer, err))
        return false;
    CLEANUP(encoder_close) struct encoder encoder;
    encoder_open(&encoder, replay->events, replay->events, latency->writer, 1);
    encoder.rewrites = true; /* it is given only some of each batch */
    if (!make_traces(latency, replay, &encoder.consumer, err))
        return false;
    encoder_conclude(&encoder, replay->model, false, replay->features, &latency->names);
    return true;
}

static bool print(struct latency *latency, struct error *err)
{
    const struct latency_stats *stats = &latency->finder.stats;
    struct output output = output_standard();
    AUTO_BUFFER struct buffer text = {0};
    latency_summary_add(&text, stats);
    bool printed = output_write(&output, &text, err);
    for (size_t i = 0; printed && i < stats->worst.count; i++)
        printed = output_write(&output, &stats->worst.items[i]->text, err);
    if (stats->worst.count && is_brief(latency))
        buffer_text(&text, "# --stdio, or a pipe, shows every trace with its events\n");
    return printed && output_write(&output, &text, err);
}

static bool finish_output(struct latency *latency, struct error *err)
{
    size_t count = latency->finder.stats.worst.count;
    if (!writer_finish(latency->writer, buffer_bytes(&latency->names), err))
        return false;
    console_say("wrote %zu window%s to %s", count, count == 1 ? "" : "s", writer_path(latency->writer));
    return true;
}

bool latency_conclude(struct latency *latency, bool replayed, struct error *err)
{
    const struct latency_stats *stats = &latency->finder.stats;
    bool printed = print(latency, replayed ? err : &(struct error){0}), written = replayed;
    /* A reader that has seen enough is no failure, and what was watched live cannot be had again. */
    if (replayed && latency->writer && (printed || err->code == EPIPE || !latency->inputs.paths.count))
        written = finish_output(latency, err);
    writer_close(latency->writer);
    buffer_free(&latency->names);
    if (!stats->all->count && !stats->open_count && stats->named_otherwise)
        console_say("none of %" PRIu64 " has that name; leave out %s to see the names",
                    stats->named_otherwise, stats->options.kind == INTERVAL_SYSCALL ? "the name" : "--name");
    return written && printed;
}
