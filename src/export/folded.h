/* Folded stacks: a sorted line of "comm;root;...;leaf WEIGHT" for each distinct stack. */
#pragma once

#include "base/output.h"
#include "profile/profile.h"

/* A wait ends in "[blocked]" or "[preempted]". */
#define FOLDED_DETAILS (PROFILE_STACKS | PROFILE_COMM | PROFILE_STATE)

enum folded_weight {
    FOLDED_SAMPLES,
    FOLDED_PERIOD,
    FOLDED_MICROSECONDS /* of a period in nanoseconds */
};

/* Flattens the profile. `events` says by index which to include. */
bool folded_print(struct profile *profile, const bool *events, enum folded_weight weight,
                  const struct output *output, struct error *err);
