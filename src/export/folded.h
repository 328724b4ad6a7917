/*
 * Folded stacks: a sorted line of "comm;root;...;leaf WEIGHT" for each distinct stack. If the profile tells
 * states apart, a wait ends in "[blocked]" or "[preempted]".
 */
#pragma once

#include "base/output.h"
#include "profile/sites.h"

enum folded_weight {
    FOLDED_SAMPLES,
    FOLDED_PERIOD,
    FOLDED_MICROSECONDS /* of a period in nanoseconds */
};

struct folded_style {
    const bool *events; /* by index: whether to include it */
    enum folded_weight weight;
};

bool folded_print(const struct profile *profile, const struct slots *slots, struct folded_style style,
                  const struct output *output, struct error *err);
