/* `report --callers`: for each event, a function with its callers above it and its callees below. */
#pragma once

#include "base/output.h"
#include "event/event.h"
#include "profile/callers.h"

struct callers_report {
    const struct profile *profile;
    const struct events *events;
    struct rank_subject function;
    bool fits_terminal, show_samples;
    double min_share; /* of the event, for a caller or a callee */
};

bool callers_text_print(const struct callers_report *report, const struct output *output, struct error *err);
bool callers_json_print(const struct callers_report *report, const struct output *output, struct error *err);
