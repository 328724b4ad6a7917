/* Completes, in place, a recording whose writer died. */
#pragma once

#include "input/input.h"

struct repair_result {
    bool was_needed;
    uint64_t samples;
};

/* Cuts off any torn record, and adds the header sections and names that closing would have written. */
bool repair_recording(const char *path, const struct object_search *search, struct warnings *warnings,
                      struct repair_result *result, struct error *err);
