/* One line that shows when the samples fell, and where their peak is. */
#pragma once

#include "profile/activity.h"

struct chart {
    const struct activity *activity;
    uint64_t origin;         /* the start of the recording, in the activity's times */
    struct time_range shown; /* likewise */
};

/* Adds nothing if there are too few samples, or too few columns, to show a shape. */
void chart_add(struct buffer *out, const struct chart *chart, const struct event *event, unsigned columns);
