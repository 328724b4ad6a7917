/* Folded stacks: a sorted line of "comm;root;...;leaf WEIGHT" for each distinct stack. */
#pragma once

#include "profile/sites.h"
#include "view/output.h"

struct folded_style {
    const bool *events; /* by index: whether to include it */
    bool by_period;     /* weigh by period, and not by the number of samples */
};

bool folded_print(const struct profile *profile, const struct slots *slots, struct folded_style style,
                  const struct output *output, struct error *err);
