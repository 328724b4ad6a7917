#include "cli/report_tui.h"

#include "base/text.h"
#include "cli/annotation_output.h"
#include "profile/merger.h"
#include "profile/rewrite.h"
#include "view/tui/browser_screen.h"
#include "view/tui/pager.h"

struct annotator {
    struct inputs *inputs;
    struct profile leaves; /* with the addresses that the browser's flat profile has lost */
    struct source_files sources;
    struct error failure;
};

static void list_events(struct ranking_source *source, const struct profile *profile,
                        const struct events *events)
{
    AUTO_FREE uint64_t *samples = memory_zeroed(events->all.count, sizeof *samples);
    vector_each (sample, &profile->samples)
        samples[profile_labels(profile, (*sample)->labels)->event] += (*sample)->counts.samples;
    vector_each (event, &events->all)
        if (samples[(*event)->index])
            vector_push(&source->events, (struct ranking_event){*event, samples[(*event)->index]});
}

/* Other binaries may have a function of the same name. */
static void keep_library(struct hotspots *hotspots, const char *library)
{
    size_t matches = 0;
    vector_each (function, &hotspots->functions)
        matches += function->object && text_equal(function->object->name, library);
    for (size_t i = hotspots->functions.count; matches && i--;) {
        struct hot_function *function = &hotspots->functions.items[i];
        if (function->object && text_equal(function->object->name, library))
            continue;
        vector_free(&function->spots);
        vector_remove(&hotspots->functions, i);
    }
}

static bool add_annotation(struct annotator *annotator, const struct browser *browser, struct buffer *out,
                           struct error *err)
{
    struct inputs *inputs = annotator->inputs;
    if (inputs->filter.patterns[PATTERN_HIDE].count)
        return error_set(
            err, "annotation shows the instructions that samples fell on, so it does not go with --hide");
    const struct event *event = browser->source->events.items[browser->event].event;
    AUTO_FREE bool *chosen = memory_zeroed(inputs->events->all.count, sizeof *chosen);
    chosen[event->index] = true;
    CLEANUP(hotspots_free) struct hotspots hotspots = {0};
    if (!hotspots_find(&hotspots, &annotator->leaves, chosen, browser->to_annotate.name, !inputs->no_inline,
                       err))
        return false;
    keep_library(&hotspots, browser->to_annotate.library);
    struct annotation_options options = {event->name, &annotator->sources, &inputs->warnings,
                                         browser->style.show_samples};
    return annotation_output_add(out, &hotspots, &options, err) || out->size;
}

/* Returns false if the terminal has gone. */
static bool annotate(struct annotator *annotator, struct browser *browser, struct terminal *terminal)
{
    AUTO_BUFFER struct buffer text = {0};
    bool goes_on = true;
    if (add_annotation(annotator, browser, &text, &annotator->failure))
        goes_on = pager_run(terminal, browser->to_annotate.name, buffer_terminate(&text));
    else
        browser->message = annotator->failure.message;
    browser->to_annotate = (struct rank_subject){0};
    return goes_on;
}

static bool browse(struct browser *browser, struct annotator *annotator, struct error *err)
{
    struct terminal terminal;
    if (!terminal_open(&terminal, err))
        return false;
    browser_update(browser);
    for (bool goes_on = true; goes_on;) {
        browser_screen_draw(browser, &terminal);
        goes_on = browser_take_key(browser, terminal_wait(&terminal, NULL, 0));
        if (browser->to_annotate.name)
            goes_on = annotate(annotator, browser, &terminal);
    }
    terminal_close(&terminal);
    return true;
}

/* Without stacks, a sample counts only in the function whose code it fell in. */
static void forget_inlined_calls(struct profile *profile)
{
    vector_each (location, &profile->locations) {
        location->first_call += location->call_count - MIN(location->call_count, 1);
        location->call_count = MIN(location->call_count, 1);
    }
}

bool report_tui_run(struct inputs *inputs, struct ranking_style style, struct error *err)
{
    if (!terminal_is_usable()) {
        (void)error_set(err, "--tui needs a terminal on standard output, and its kind in $TERM");
        return error_hint(err, "leave it out, or give --stdio");
    }
    unsigned details = PROFILE_STACKS | PROFILE_COMM | PROFILE_PID | PROFILE_TID | PROFILE_LINES;
    struct profile *profile = inputs_profile(inputs, details | inputs_inlines(inputs), err);
    if (!profile)
        return false;
    struct annotator annotator = {inputs,
                                  .sources = {.symfs = inputs->search.symfs, .warnings = &inputs->warnings}};
    merger_copy_leaves(&annotator.leaves, profile);
    if (!inputs_has_stacks(inputs))
        forget_inlined_calls(profile);
    profile_flatten(profile, (struct flattening){.rename = ranking_rename});
    struct ranking_source source = {inputs->name, .has_stacks = inputs_has_stacks(inputs),
                                    .lost = inputs->totals.lost};
    list_events(&source, profile, inputs->events);
    struct browser browser = {profile, &source, style};
    /* If there is nothing to show, a note says why. */
    bool done = !source.events.count || browse(&browser, &annotator, err);
    profile_close(&annotator.leaves);
    source_files_close(&annotator.sources);
    browser_close(&browser);
    vector_free(&source.events);
    return done;
}
