/* Which events `stat` counts: perf's sets of them, and the three times that it lets -e name. */
#pragma once

#include "catalog/selection.h"

enum counted_time {
    COUNTED_NO_TIME,
    COUNTED_DURATION,
    COUNTED_USER_TIME,
    COUNTED_SYSTEM_TIME,
};

/* selection_parse(), and duration_time, user_time and system_time too, for which a dummy event stands in. */
bool counted_events_parse(selection *chosen, struct catalog *catalog, const char *text, struct error *err);
enum counted_time counted_events_time(const struct choice *choice);

/* Appends the default events if there are no others, and then the cache events of -d, -dd or -ddd. */
bool counted_events_complete(selection *chosen, struct catalog *catalog, bool whole_cpus, unsigned details,
                             struct error *err);
