/* Gives each sample of a pass the labels that its profile tells apart. Each worker has a labeller. */
#pragma once

#include "profile/event_fields.h"

/* For PROFILE_TIME. Whatever came before the origin is in the first bucket. */
struct time_buckets {
    uint64_t origin;  /* a timestamp */
    uint64_t quantum; /* the length of each in nanoseconds; not 0 */
};

/* What the labellers of a pass share. */
struct labelling {
    struct profile *profile;
    unsigned details;
    pthread_mutex_t lock; /* of the profile's labels */

    /* For the pass's owner to set. */
    const char *host, *file; /* either may be NULL */
    struct time_buckets buckets;
    struct event_fields *fields;   /* for PROFILE_FIELDS and PROFILE_WEIGHT */
    const string_vector *tag_keys; /* the only ones to tell apart, or NULL for all */
};

struct labeller {
    struct labelling *shared;
    struct table known; /* their numbers in the profile; the keys have the model's strings */
    struct labels last;
    uint32_t last_id;
    struct map cmdlines; /* the profile's string, by serial number */
    struct table field_values;
    struct buffer scratch;
    struct map tags; /* what is kept of each set, by its address */
};

static inline struct labeller labeller_of(struct labelling *shared)
{
    return (struct labeller){shared, TABLE_OF(uint32_t), .last.event = NO_ID};
}

void labeller_free(struct labeller *labeller);

struct labels labeller_labels(struct labeller *labeller, struct worker *worker,
                              const struct resolved_sample *resolved);

/* Their number in the profile. */
uint32_t labeller_number(struct labeller *labeller, const struct labels *labels);

/* The location that a branch or a data address is at. */
uint32_t labeller_location(struct locator *locator, uint64_t address);

static inline const char *labelling_host(const struct labelling *shared,
                                         const struct resolved_sample *resolved)
{
    return resolved->host ? resolved->host : shared->host;
}

#define LABELLER_NEVER_REPEATS                                                                     \
    (PROFILE_DATA_SOURCE | PROFILE_DATA_ADDRESS | PROFILE_SPAN | PROFILE_WAKER | PROFILE_CMDLINE | \
     PROFILE_FIELDS | PROFILE_TAGS)

/*
 * Samples come in runs from one thread. This asks without building the labels, which would cost more. A wait
 * never has the last labels, since it is counted as another event than its own.
 */
static inline bool labeller_repeats(const struct labeller *labeller, unsigned details,
                                    const struct resolved_sample *resolved)
{
    const struct labelling *shared = labeller->shared;
    const struct labels *last = &labeller->last;
    const struct sample_identity *identity = &resolved->sample->identity;
    if (last->event != resolved->event->index || last->state)
        return false;
    if (unlikely(details & (LABELLER_NEVER_REPEATS | PROFILE_TIME))) {
        if (details & (LABELLER_NEVER_REPEATS))
            return false;
        if (identity->time - shared->buckets.origin - last->time >= shared->buckets.quantum)
            return false;
    }
    return (!(details & PROFILE_HOST) || last->host == labelling_host(shared, resolved)) &&
           (!(details & PROFILE_COMM) || last->comm == resolved->comm) &&
           (!(details & PROFILE_PID) || last->pid == identity->pid) &&
           (!(details & PROFILE_TID) || last->tid == identity->tid) &&
           (!(details & PROFILE_CPU) || last->cpu == identity->cpu);
}

/* The part of a wait that has yet to be shared among time buckets. */
struct wait_parts {
    const struct filter *filter;
    uint64_t start, end;
    uint64_t samples;
};

struct wait_parts labeller_split_wait(const struct worker *worker, const struct resolved_sample *resolved);

/*
 * Moves the labeller's last labels, which are the wait's, to the next bucket that has any of it, and gives
 * that part. The bucket that it ends in comes first, and alone counts it as a sample.
 */
bool labeller_next_part(struct labeller *labeller, struct wait_parts *parts, struct counts *counts);
