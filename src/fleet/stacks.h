/* The rows of `samples`, `stacks` and `frames` for one recording. */
#pragma once

#include "event/event.h"
#include "fleet/rows.h"
#include "profile/profile.h"

/* What those rows tell apart. */
#define FLEET_DETAILS \
    (PROFILE_STACKS | PROFILE_INLINES | PROFILE_COMM | PROFILE_SPAN | PROFILE_STATE | PROFILE_TAGS)

struct fleet_totals {
    uint64_t samples;
    uint64_t unnamed; /* those that fell in a function without a name */
};

struct fleet_totals fleet_add_stacks(struct fleet_rows *rows, uint64_t source, const struct profile *profile,
                                     const struct events *events);
