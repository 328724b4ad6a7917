#include "cli/comparison.h"

static void warn_of_runs(struct warnings *warnings, const struct comparison *comparison, enum side side)
{
    if (comparison->sides[side].empty_run)
        warnings_add(warnings, "%s: it counts as a run, but has no samples to compare",
                     comparison->sides[side].empty_run);
    if (side == SIDE_NEW && comparison_is_of_means(comparison))
        warnings_add(warnings, "the sides hold %u and %u runs, so the mean run of each is compared",
                     comparison_runs(comparison, SIDE_OLD), comparison_runs(comparison, SIDE_NEW));
}

bool comparison_read(struct inputs *inputs, const char *event, enum side side, struct comparison *comparison,
                     struct error *err)
{
    comparison->has_two_sides |= side == SIDE_OLD;
    inputs->is_compared = comparison->has_two_sides;
    if (!inputs_open(inputs, err))
        return false;
    bool has_runs = inputs->is_compared && inputs->members.count > 1;
    unsigned details = PROFILE_STACKS | PROFILE_COMM | PROFILE_PID | PROFILE_TID | PROFILE_STATE;
    if (comparison->keeps_lines)
        details |= PROFILE_LINES;
    if (comparison->keeps_cmdlines)
        details |= PROFILE_CMDLINE;
    if (!inputs->is_compared && inputs->members.count > 1)
        details |= PROFILE_HOST;
    struct profile *profile =
        inputs_profile(inputs, details | inputs_inlines(inputs) | (has_runs ? PROFILE_FILE : 0), err);
    AUTO_FREE bool *chosen = profile ? inputs_choose_event(inputs, event, err) : NULL;
    if (!chosen)
        return false;
    struct side_source source = {inputs_chosen_event(inputs), chosen, inputs->name, inputs->totals.lost};
    if (has_runs) {
        runs_finish(&inputs->runs, &inputs->warnings);
        source.run_of_file = &inputs->runs.by_file;
        source.run_names = &inputs->runs.names;
    }
    comparison_add(comparison, side, profile, &source);
    warn_of_runs(&inputs->warnings, comparison, side);
    bool is_last = inputs->is_compared && side == SIDE_NEW;
    if (event && is_last && !comparison->profile.samples.count)
        return error_set(err, "neither side has samples of %s to compare", event);
    return true;
}

bool comparison_read_old(const struct inputs *like, const char *path, const char *event,
                         struct comparison *comparison, struct error *err)
{
    struct inputs inputs = inputs_alike(like);
    bool done = inputs_add(&inputs, path, err) && comparison_read(&inputs, event, SIDE_OLD, comparison, err);
    inputs_finish(&inputs, NULL);
    return done;
}
