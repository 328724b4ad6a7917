/*
 * When each sample of a profile fell, and the spans and marks between them.
 *
 * A profile still holds each stack once. A sample of it has the number of a series, which follows it through
 * every rewriting, and there is a moment for each time that the series was seen. So a wait takes the
 * same room however long it is, and any range of time can be summed exactly afterwards.
 *
 * Each worker fills a part of its own. Times are nanoseconds from the start of the recording.
 */
#pragma once

#include "pipeline/pipeline.h"
#include "profile/profile.h"

struct moment {
    uint64_t time, period;
    uint32_t series;
    bool is_wait; /* it lasted for its period, and ended at its time */
};

/* The flame page knows these numbers. */
enum marker_kind {
    MARKER_SPAN,
    MARKER_UNFINISHED, /* a span whose end was not seen; `end` is when it was last known to be open */
    MARKER_MARK,
};

struct marker {
    const char *name, *comm;
    uint64_t start, end;
    int32_t pid, tid;
    uint16_t depth;
    uint8_t kind;
};

struct moments_part {
    struct moments *whole;
    uint64_t origin; /* a timestamp */
    const char *host;
    VECTOR(struct moment) samples;
    VECTOR(struct marker) markers;

    struct table strings;
    struct map series; /* by the hash of a sample's key */
    struct table last_spans;
};

/* All zeros is no moment. */
struct moments {
    pthread_mutex_t lock;
    VECTOR(struct moments_part *) parts;
    atomic_uint series_count; /* they are numbered from 1 */
};

void moments_free(struct moments *moments);

/* Any thread may call this. `host` may be NULL. */
struct moments_part *moments_add_part(struct moments *moments, uint64_t origin, const char *host);

/* Returns the series of a sample that has none yet. */
uint32_t moments_add_sample(struct moments_part *part, const struct profile_sample *sample,
                            const struct resolved_sample *resolved);

void moments_add_synthetic(struct moments_part *part, const struct resolved_sample *resolved,
                           const struct synthetic *synthetic);

/* Once every part is complete: adds the spans that were still open, and frees what only serves to add more.
 */
void moments_finish(struct moments *moments);
