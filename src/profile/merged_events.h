/* The events of several recordings, matched by name. One thread at a time. */
#pragma once

#include "base/table.h"
#include "event/event.h"

/* All zeros is no recording. */
struct merged_events {
    struct events events;
    struct table by_name, by_bare_name;
    uint32_t parts;
};

/* Adds a recording's events, and returns the index of each in the sum, to be freed. */
uint32_t *merged_events_add(struct merged_events *merged, const struct events *events);
void merged_events_free(struct merged_events *merged);
