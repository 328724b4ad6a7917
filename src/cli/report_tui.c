#include "cli/report_tui.h"

#include "view/tui/browser_screen.h"

static void list_events(struct ranking_source *source, const struct ledger *ledger,
                        const struct events *events)
{
    AUTO_FREE double *samples = memory_zeroed(events->all.count, sizeof *samples);
    for (size_t i = 0; i < table_count(&ledger->stacks); i++) {
        struct ledger_stack stack = ledger_stack(ledger, i);
        if (stack.thread)
            samples[stack.event] += stack.weight.samples;
    }
    vector_each (event, &events->all)
        if (samples[(*event)->index] > 0)
            vector_push(&source->events, (struct ranking_event){*event, (uint64_t)samples[(*event)->index]});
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
    bool with_inlines = inputs_has_stacks(inputs) && !inputs->no_inline;
    const struct profile *profile =
        inputs_profile(inputs, PROFILE_STACKS | PROFILE_COMM | PROFILE_PID | PROFILE_TID, with_inlines, err);
    if (!profile)
        return false;
    struct ledger ledger;
    ledger_open(&ledger);
    ledger_add_profile(&ledger, profile, with_inlines);
    struct ranking_source source = {inputs->name, .has_stacks = inputs_has_stacks(inputs),
                                    .lost = inputs->totals.lost};
    list_events(&source, &ledger, inputs->events);
    struct browser browser = {&ledger, &source, style};
    /* If there is nothing to show, a note says why. */
    bool done = !source.events.count || browse(&browser, err);
    browser_close(&browser);
    vector_free(&source.events);
    ledger_close(&ledger);
    return done;
}
