/* view/web/page/types.d.ts describes the data that this writes. */
#include "view/web/flame.h"

#include "base/text.h"
#include "view/amounts.h"
#include "view/describe.h"
#include "view/web/embedded.h"
#include "view/web/page_data.h"

#include <inttypes.h>

/* However well they compress, a browser has to hold these and walk through them. */
#define MAX_SAMPLES 4e6
#define MAX_FRAMES 40e6

/* So that spans take at most a quarter of a page, and marks another. */
#define BYTES_FOR_MARKER (4 * 16)

/* For the notes, and for thinning a little more than seems needed. */
#define BYTES_FOR_NOTES 1024
#define THINNING_MARGIN 1.15

static void add_printable(struct json *json, const char *key, const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    text_add_printable(&text, name);
    json_bytes(json, key, buffer_bytes(&text));
}

static void add_sides(struct json *json, const struct comparison *comparison)
{
    json_open(json, "sides", '[');
    for (enum side side = 0; side < SIDES && comparison->sides[side].name; side++) {
        struct counts counts = comparison->sides[side].counts;
        AUTO_BUFFER struct buffer text = {0};
        amounts_add_side(&text, comparison, side);
        json_open(json, NULL, '{');
        json_bytes(json, "text", buffer_bytes(&text));
        json_fixed(json, "period", (double)counts.period / (double)MAX(counts.samples, 1), 6);
        json_fixed(json, "squares", comparison->sides[side].sizes.squares, 0);
        json_fixed(json, "maxWeight", comparison->sides[side].sizes.max, 0);
        json_unsigned(json, "runs", comparison_runs(comparison, side));
        json_unsigned(json, "divisor", comparison_divisor(comparison, side));
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void add_description(struct json *json, const struct comparison *comparison,
                            const struct page_options *options)
{
    static const char *const units[] = {
        [UNIT_NANOSECONDS] = "nanoseconds", [UNIT_EVENTS] = "events", [UNIT_SAMPLES] = "samples"};
    add_printable(json, "title", options->title);
    json_string(json, "unit", units[comparison->sides[SIDE_NEW].unit]);
    add_printable(json, "event", comparison->sides[SIDE_NEW].event);
    const char *weight = comparison->sides[SIDE_NEW].weight;
    add_printable(json, "weight", weight ? weight : "");
    json_bool(json, "wall", comparison->sides[SIDE_NEW].wall);
    json_bool(json, "hasSource", options->sources);
    json_open(json, "verdicts", '[');
    for (int direction = -1; direction <= 1; direction++)
        json_string(json, NULL, amounts_verdict(comparison, direction));
    json_close(json, ']');
    json_open(json, "deviations", '{');
    json_unsigned(json, "part", CHANGE_NOISE_OF_PART);
    json_unsigned(json, "whole", CHANGE_NOISE_OF_WHOLE);
    json_close(json, '}');
    json_fixed(json, "errorOfWhole",
               comparison->has_two_sides ? change_standard_error_of_whole(comparison, 0) : 0, 6);
    add_sides(json, comparison);
}

static struct time_range find_extent(const struct page_threads *threads, const page_sample_vector *samples)
{
    struct time_range extent = {UINT64_MAX, 0};
    vector_each (sample, samples) {
        uint64_t length = page_lane_of(threads, sample->lane).are_waits ? sample->counts.period : 0;
        extent.first = MIN(extent.first, sample->time - MIN(sample->time, length));
        extent.last = MAX(extent.last, sample->time);
    }
    vector_each (each, &threads->markers) {
        extent.first = MIN(extent.first, each->marker->start);
        extent.last = MAX(extent.last, each->marker->end);
    }
    return extent;
}

static char *describe_cut(size_t max_size, size_t kept, size_t count, const char *things, const char *how)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_text(&text, "to stay under ");
    describe_size(&text, max_size);
    buffer_text(&text, ", the page keeps ");
    buffer_grouped(&text, kept);
    buffer_text(&text, " of ");
    buffer_grouped(&text, count);
    return memory_format("%s %s: %s", buffer_terminate(&text), things, how);
}

static void thin_markers(struct page_threads *threads, size_t max_size, string_vector *notes)
{
    size_t count = threads->markers.count;
    page_threads_thin_markers(threads, MAX(max_size / BYTES_FOR_MARKER, 1));
    if (threads->markers.count < count)
        vector_push(notes, describe_cut(max_size, threads->markers.count, count, "spans and marks",
                                        "the longest spans, and marks at even steps"));
}

/* Returns how many of the samples it kept. */
static size_t add_thinned_data(struct json *json, const struct page_data *data,
                               const page_sample_vector *samples, size_t room)
{
    size_t start = json->text.size;
    double factor = MAX((double)samples->count / MAX_SAMPLES, 1);
    for (;;) {
        AUTO_VECTOR page_sample_vector thinned = {0};
        if (factor > 1)
            thinned = page_samples_thin(samples, factor);
        const page_sample_vector *kept = factor > 1 ? &thinned : samples;
        double frames = (double)page_data_add(json, data, kept);
        double excess = MAX((double)json->text.size / (double)room, frames / MAX_FRAMES);
        if (excess <= 1 || factor >= (double)samples->count)
            return kept->count;
        json->text.size = start;
        factor = MAX(factor * excess * THINNING_MARGIN, factor + 1);
    }
}

static void add_profile(struct json *json, const struct comparison *comparison,
                        const struct page_options *options, string_vector *notes)
{
    const struct profile *profile = &comparison->profile;
    CLEANUP(page_stacks_close) struct page_stacks stacks;
    CLEANUP(page_threads_close) struct page_threads threads;
    page_stacks_open(&stacks, profile);
    page_threads_open(&threads, comparison, options->moments);
    thin_markers(&threads, options->max_size, notes);
    AUTO_VECTOR page_sample_vector samples = page_samples_list(profile, options->moments, &stacks, &threads);

    struct time_range extent = find_extent(&threads, &samples);
    struct page_data data = {profile,    &stacks, &threads, options->sources, extent.first < extent.last,
                             extent.last};
    if (data.has_times)
        buffer_format(json_value(json, "extent"), "[%" PRIu64 ",%" PRIu64 "]", extent.first, extent.last + 1);
    else
        json_string(json, "extent", NULL);
    size_t kept =
        add_thinned_data(json, &data, &samples, options->max_size - strlen(embedded_page) - BYTES_FOR_NOTES);
    if (kept < samples.count)
        vector_push(notes, describe_cut(options->max_size, kept, samples.count,
                                        options->moments ? "samples" : "stacks",
                                        "they are thinned evenly, so the total of each thread is exact, and "
                                        "other figures are estimates"));
}

void flame_add_page(struct buffer *out, const struct comparison *comparison,
                    const struct page_options *options, string_vector *notes)
{
    AUTO_JSON struct json json = {0};
    json_open(&json, NULL, '{');
    add_description(&json, comparison, options);
    add_profile(&json, comparison, options, notes);
    json_open(&json, "notes", '[');
    vector_each (note, notes)
        json_string(&json, NULL, *note);
    json_close(&json, ']');
    json_close(&json, '}');

    const char *mark = strstr(embedded_page, EMBEDDED_PROFILE_MARK);
    buffer_add(out, embedded_page, (size_t)(mark - embedded_page));
    buffer_add_bytes(out, buffer_bytes(&json.text));
    buffer_text(out, mark + strlen(EMBEDDED_PROFILE_MARK));
}
