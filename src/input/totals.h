/* What several recordings come to, besides their stacks. One thread at a time. */
#pragma once

#include "input/input.h"

/* All zeros is no recording. */
struct totals {
    size_t inputs, text_inputs, folded_inputs; /* bpftrace's maps count as folded */
    bool has_spans, has_stacks;
    bool may_have_waits; /* folded stacks always may */
    uint64_t weight;     /* see struct recording_counts */
    uint64_t records[FORMAT_RECORD_TYPES], synthetic[SYNTHETIC_KINDS], lost;
    u64_vector samples;     /* by event, without waits */
    struct time_range wall; /* of the samples, since 1970, in those that say; or zeros */
    uint64_t duration;      /* of that range or of the longest recording, whichever is more */
};

/* Adds a recording that has been read. `event_numbers` renumbers its events, unless it is NULL. */
void totals_add(struct totals *totals, const struct recording *recording, const uint32_t *event_numbers);

static inline uint64_t totals_samples(const struct totals *totals, const struct event *event)
{
    return event->index < totals->samples.count ? totals->samples.items[event->index] : 0;
}
