#include "cli/comparing.h"

bool comparing_read(struct reading *reading, const char *event, enum side side, struct calls *calls,
                    struct error *err)
{
    const struct profile *profile =
        reading_profile(reading, PROFILE_STACKS | PROFILE_COMM | PROFILE_PID | PROFILE_TID | PROFILE_STATE,
                        !reading->no_inline, err);
    AUTO_FREE bool *chosen = profile ? reading_choose_event(reading, event, err) : NULL;
    if (!chosen)
        return false;
    calls_add(calls, side,
              &(struct calls_source){profile, reading->events, chosen, reading->name, reading->totals.lost});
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
