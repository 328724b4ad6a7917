/*
 * Gives the records of a reopened event the id that the recording knows it by.
 *
 * A perf.data file lists all its ids before the first record, and each descriptor gets a new one from the
 * kernel. The controlling thread adds to a ring's list before the event can write there; any may read it.
 */
#pragma once

#include "event/sample.h"

struct id_alias {
    uint64_t kernel_id, id;
    uint64_t counted_before; /* by the descriptors that it took over from */
    const struct perf_event_attr *attr;
    struct id_alias *older;
};

/* All zeros is an empty list. */
struct id_aliases {
    struct id_alias *_Atomic newest;
};

void id_aliases_add(struct id_aliases *aliases, struct id_alias alias);
void id_aliases_free(struct id_aliases *aliases);

/* Rewrites a copy of a ring's records, which all have PERF_SAMPLE_IDENTIFIER. */
void id_aliases_apply(const struct id_aliases *aliases, uint8_t *records, size_t size);
