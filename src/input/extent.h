/* When inputs start and end, for what counts time from the start of a recording. One thread at a time. */
#pragma once

#include "input/folder.h"
#include "input/input.h"

/* In an input's own timestamps. They are 0 if it has none. */
struct input_extent {
    struct time_range own;   /* from its first sample, or the start of its first wait, to its last */
    struct time_basis basis; /* of its whole run (input/runs.h), which may have other files */
    uint32_t run;
    bool has_waits;
    bool is_untimed; /* it has samples, but they have no times */
};

/*
 * Gives an extent for each member. A header usually has the times, and otherwise the member is read, so it
 * must be possible to read it again.
 */
bool extents_measure(const member_vector *members, unsigned jobs, struct input_extent *extents,
                     struct error *err);
