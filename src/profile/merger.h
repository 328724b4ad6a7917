/*
 * Adds profiles to a sum. It keeps copies, so each part and its recording can be closed once it is added.
 *
 * A binary is known by its build ID, and goes by the first path that it was seen at. Each part is first
 * matched, by one thread at a time; then its samples are added, by any number of threads that each have a
 * shard of the sum. Flat parts make a flat sum.
 */
#pragma once

#include "binary/object.h"
#include "profile/profile.h"

struct merger {
    struct profile *sum;
    struct objects *objects;
    struct table by_build_id, locations;
};

/* What one part's numbers are in the sum. */
struct matches {
    uint32_t *labels, *locations;
    bool drops_empty; /* samples without counts */
};

/* `objects` gets the objects of the sum's locations. */
void merger_open(struct merger *merger, struct profile *sum, struct objects *objects);

/* Finishes the sum. */
void merger_close(struct merger *merger);

/* `events` has the index in the sum of each of the part's. */
struct matches merger_match(struct merger *merger, const struct profile *part, const uint32_t *events);

/* Frees the matches. */
void merger_add(struct profile_shard *shard, const struct profile *part, struct matches matches);

/* Does all that for a flat part, whose events keep their numbers. Only what has weight is copied. */
void merger_add_flat(struct profile *sum, const struct profile *part);

/* Opens a profile with another's samples but not their stacks, and only the locations that they fell in. */
void merger_copy_leaves(struct profile *copy, const struct profile *profile);
