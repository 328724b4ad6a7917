#include "cli/report_tui.h"

#include "profile/rewrite.h"
#include "view/tui/browser_screen.h"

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

static bool browse(struct browser *browser, struct error *err)
{
    struct terminal terminal;
    if (!terminal_open(&terminal, err))
        return false;
    browser_update(browser);
    do
        browser_screen_draw(browser, &terminal);
    while (browser_take_key(browser, terminal_wait(&terminal, NULL, 0)));
    terminal_close(&terminal);
    return true;
}

bool report_tui_run(struct inputs *inputs, struct ranking_style style, struct error *err)
{
    if (!terminal_is_usable()) {
        (void)error_set(err, "--tui needs a terminal on standard output, and its kind in $TERM");
        return error_hint(err, "leave it out, or give --stdio");
    }
    unsigned inlines = inputs_has_stacks(inputs) ? inputs_inlines(inputs) : 0;
    struct profile *profile =
        inputs_profile(inputs, PROFILE_STACKS | PROFILE_COMM | PROFILE_PID | PROFILE_TID | inlines, err);
    if (!profile)
        return false;
    profile_flatten(profile, (struct flattening){.rename = ranking_rename});
    struct ranking_source source = {inputs->name, .has_stacks = inputs_has_stacks(inputs),
                                    .lost = inputs->totals.lost};
    list_events(&source, profile, inputs->events);
    struct browser browser = {profile, &source, style};
    /* If there is nothing to show, a note says why. */
    bool done = !source.events.count || browse(&browser, err);
    browser_close(&browser);
    vector_free(&source.events);
    return done;
}
