#include "cli/comparing.h"

static void note_runs(struct notes *notes, const struct calls *calls, enum side side)
{
    if (calls->sides[side].empty_run)
        notes_add(notes, "%s: it counts as a run, but has no samples to compare",
                  calls->sides[side].empty_run);
    if (side == SIDE_NEW && calls_compare_means(calls))
        notes_add(notes, "the sides hold %u and %u runs, so the mean run of each is compared",
                  calls->sides[SIDE_OLD].runs, calls->sides[SIDE_NEW].runs);
}

bool comparing_read(struct reading *reading, const char *event, enum side side, struct calls *calls,
                    struct error *err)
{
    reading->is_compared = side == SIDE_OLD || calls_are_compared(calls);
    if (!reading_open(reading, err))
        return false;
    bool has_runs = reading->is_compared && reading->members.count > 1;
    unsigned details = PROFILE_STACKS | PROFILE_COMM | PROFILE_PID | PROFILE_TID | PROFILE_STATE;
    const struct profile *profile =
        reading_profile(reading, details | (has_runs ? PROFILE_FILE : 0), !reading->no_inline, err);
    AUTO_FREE bool *chosen = profile ? reading_choose_event(reading, event, err) : NULL;
    if (!chosen)
        return false;
    struct calls_source source = {profile, reading->events, chosen, reading->name, reading->totals.lost};
    if (has_runs) {
        runs_finish(&reading->runs, &reading->notes);
        source.run_of_file = &reading->runs.by_file;
        source.run_names = &reading->runs.names;
    }
    calls_add(calls, side, &source);
    note_runs(&reading->notes, calls, side);
    bool is_last = reading->is_compared && side == SIDE_NEW;
    if (event && is_last && !calls->stacks.count)
        return error_set(err, "neither side has samples of %s to compare", event);
    return true;
}

bool comparing_read_old(const struct reading *like, const char *path, const char *event, struct calls *calls,
                        struct error *err)
{
    struct reading reading = reading_alike(like);
    bool done =
        reading_add_input(&reading, path, err) && comparing_read(&reading, event, SIDE_OLD, calls, err);
    reading_finish(&reading, NULL);
    return done;
}
