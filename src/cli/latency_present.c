/* The end of every run: the summary, the traces, and the recording of the windows. */
#include "cli/latency.h"

#include "cli/console.h"
#include "latency/excerpt.h"
#include "recording/encoder.h"
#include "view/latency_summary.h"
#include "view/latency_trace.h"

static bool print_traces(const struct excerpt *excerpt, const struct replay *replay,
                         const struct output *output, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    struct latency_names names;
    latency_names_open(&names, replay->model, buffer_bytes(excerpt->meanings.formats),
                       features_string(replay->features, FEATURE_ARCH));
    bool printed = true;
    for (size_t i = 0; printed && i < excerpt->stories.count; i++) {
        latency_trace_add(&names, &text, &excerpt->stories.items[i], i + 1, excerpt->stories.count);
        printed = output_write(output, &text, err);
    }
    latency_names_close(&names);
    return printed;
}

static bool finish_recording(struct latency *latency, const struct replay *replay,
                             const struct encoder *encoder, struct error *err)
{
    AUTO_BUFFER struct buffer names = {0};
    encoder_conclude(encoder, replay->model, false, replay->features, &names);
    return writer_finish(latency->writer, buffer_bytes(&names), err);
}

bool latency_present(struct latency *latency, struct replay *replay, struct error *err)
{
    const struct census *census = &latency->finder.census;
    struct encoder encoder;
    encoder_open(&encoder, replay->events, replay->events, latency->writer, 1);
    encoder.rewrites = true; /* it is given only some of each batch */
    struct excerpt excerpt;
    excerpt_open(&excerpt, census, &replay->features->sections[FEATURE_TRACING_DATA],
                 latency->writer ? &encoder.consumer : NULL);
    bool played = !census->worst.count || replay->play(replay, &excerpt.consumer, err);
    excerpt_finish(&excerpt);

    /* Neither a full disk nor a closed pipe should cost what the other would have got. */
    struct output output = output_standard();
    AUTO_BUFFER struct buffer text = {0};
    struct error print_error;
    latency_summary_add(&text, census);
    bool printed = output_write(&output, &text, &print_error) &&
                   (!played || print_traces(&excerpt, replay, &output, &print_error));
    bool written = played && (!latency->writer || finish_recording(latency, replay, &encoder, err));
    if (written && latency->writer)
        console_say("wrote %zu window%s to %s", census->worst.count, census->worst.count == 1 ? "" : "s",
                    writer_path(latency->writer));
    if (written && !printed)
        *err = print_error;
    excerpt_close(&excerpt);
    encoder_close(&encoder);
    return written && printed;
}
