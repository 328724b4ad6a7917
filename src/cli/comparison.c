#include "cli/comparison.h"

static void note_runs(struct warnings *warnings, const struct calls *calls, enum side side)
{
    if (calls->sides[side].empty_run)
        warnings_add(warnings, "%s: it counts as a run, but has no samples to compare",
                     calls->sides[side].empty_run);
    if (side == SIDE_NEW && calls_compare_means(calls))
        warnings_add(warnings, "the sides hold %u and %u runs, so the mean run of each is compared",
                     calls->sides[SIDE_OLD].runs, calls->sides[SIDE_NEW].runs);
}

bool comparison_read(struct inputs *inputs, const char *event, enum side side, struct calls *calls,
                     struct error *err)
{
    inputs->is_compared = side == SIDE_OLD || calls_are_compared(calls);
    if (!inputs_open(inputs, err))
        return false;
    bool has_runs = inputs->is_compared && inputs->members.count > 1;
    unsigned details = PROFILE_STACKS | PROFILE_COMM | PROFILE_PID | PROFILE_TID | PROFILE_STATE;
    const struct profile *profile =
        inputs_profile(inputs, details | (has_runs ? PROFILE_FILE : 0), !inputs->no_inline, err);
    AUTO_FREE bool *chosen = profile ? inputs_choose_event(inputs, event, err) : NULL;
    if (!chosen)
        return false;
    struct calls_source source = {profile, inputs->events, chosen, inputs->name, inputs->totals.lost};
    if (has_runs) {
        runs_finish(&inputs->runs, &inputs->warnings);
        source.run_of_file = &inputs->runs.by_file;
        source.run_names = &inputs->runs.names;
    }
    calls_add(calls, side, &source);
    note_runs(&inputs->warnings, calls, side);
    bool is_last = inputs->is_compared && side == SIDE_NEW;
    if (event && is_last && !calls->stacks.count)
        return error_set(err, "neither side has samples of %s to compare", event);
    return true;
}

bool comparison_read_old(const struct inputs *like, const char *path, const char *event, struct calls *calls,
                         struct error *err)
{
    struct inputs inputs = inputs_alike(like);
    bool done = inputs_add(&inputs, path, err) && comparison_read(&inputs, event, SIDE_OLD, calls, err);
    inputs_finish(&inputs, NULL);
    return done;
}
