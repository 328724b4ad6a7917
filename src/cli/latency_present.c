/* The end of every run: the summary, the traces, and the recording of the windows. */
#include "cli/latency.h"

#include "cli/console.h"
#include "latency/excerpt.h"
#include "recording/annex.h"
#include "recording/encoder.h"
#include "view/latency_summary.h"
#include "view/latency_trace.h"

#include <errno.h>
#include <inttypes.h>

static void add_traces(struct latency *latency, const struct excerpt *excerpt, const struct replay *replay)
{
    const window_vector *worst = &latency->finder.census.worst;
    while (latency->traces.count < worst->count)
        vector_push(&latency->traces, (struct buffer){0});
    struct latency_names names;
    latency_names_open(&names, replay->model, buffer_bytes(excerpt->meanings.formats),
                       features_string(replay->features, FEATURE_ARCH));
    size_t rank = 0;
    vector_each (story, &excerpt->stories) {
        while (worst->items[rank] != story->window)
            rank++;
        latency_trace_add(&names, &latency->traces.items[rank], story, rank + 1, worst->count, replay->name);
    }
    latency_names_close(&names);
}

/* `copy` is as for an excerpt. */
static bool tell_stories(struct latency *latency, struct replay *replay, struct consumer *copy,
                         struct error *err)
{
    struct excerpt excerpt;
    excerpt_open(&excerpt, &latency->finder.census, replay->run,
                 &replay->features->sections[FEATURE_TRACING_DATA], copy);
    bool played = !excerpt.stories.count || replay->play(replay, &excerpt.consumer, err);
    excerpt_finish(&excerpt);
    if (played)
        add_traces(latency, &excerpt, replay);
    excerpt_close(&excerpt);
    return played;
}

static bool write_window_list(const struct census *census, struct writer *writer, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    AUTO_BUFFER struct buffer annex = {0};
    census_encode_windows(census, &list);
    annex_encode(ANNEX_WINDOWS, buffer_bytes(&list), &annex);
    return writer_append(writer, 0, buffer_bytes(&annex), &(struct writer_scratch){0}, err);
}

static void date_by_last_window(const struct census *census, struct features *features)
{
    uint64_t last = 0;
    vector_each (window, &census->worst)
        last = MAX(last, (*window)->interval.end.time);
    if (last)
        features_set_capture_time(features, last);
}

bool latency_replay(struct latency *latency, struct replay *replay, struct error *err)
{
    if (!latency->output_path)
        return tell_stories(latency, replay, NULL, err);
    struct writer_options options = {latency->output_path, .starts_hidden = true,
                                     .notes = &latency->reading.notes};
    date_by_last_window(&latency->finder.census, replay->features);
    latency->writer = writer_open(&options, replay->events, replay->features, err);
    if (!latency->writer || !write_window_list(&latency->finder.census, latency->writer, err))
        return false;
    CLEANUP(encoder_close) struct encoder encoder;
    encoder_open(&encoder, replay->events, replay->events, latency->writer, 1);
    encoder.rewrites = true; /* it is given only some of each batch */
    if (!tell_stories(latency, replay, &encoder.consumer, err))
        return false;
    encoder_conclude(&encoder, replay->model, false, replay->features, &latency->names);
    return true;
}

static bool print(struct latency *latency, struct error *err)
{
    const struct census *census = &latency->finder.census;
    struct output output = output_standard();
    AUTO_BUFFER struct buffer text = {0};
    latency_summary_add(&text, census);
    bool printed = output_write(&output, &text, err);
    for (size_t i = 0; printed && i < latency->traces.count; i++)
        printed = output_write(&output, &latency->traces.items[i], err);
    return printed;
}

static bool finish_output(struct latency *latency, struct error *err)
{
    size_t count = latency->finder.census.worst.count;
    if (!writer_finish(latency->writer, buffer_bytes(&latency->names), err))
        return false;
    console_say("wrote %zu window%s to %s", count, count == 1 ? "" : "s", writer_path(latency->writer));
    return true;
}

bool latency_conclude(struct latency *latency, bool replayed, struct error *err)
{
    const struct census *census = &latency->finder.census;
    bool printed = print(latency, replayed ? err : &(struct error){0}), written = replayed;
    /* A reader that has seen enough is no failure, and what was watched live cannot be had again. */
    if (replayed && latency->writer && (printed || err->code == EPIPE || !latency->reading.paths.count))
        written = finish_output(latency, err);
    writer_close(latency->writer);
    buffer_free(&latency->names);
    if (!census->all->count && !census->open_count && census->named_otherwise)
        console_say("none of %" PRIu64 " has that name; leave out --name to see the names",
                    census->named_otherwise);
    return written && printed;
}
