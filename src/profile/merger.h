/*
 * The sum of the profiles of many recordings. It keeps copies, so each recording can be closed once it is
 * added.
 *
 * A binary is known by its build ID, and goes by the first path that it was seen at. Each recording is first
 * matched, by one thread at a time; then its stacks are added, by any number of threads that each have a
 * shard.
 */
#pragma once

#include "profile/profile.h"

struct merger {
    struct profile *sum;
    struct events events;
    struct table by_name, by_bare_name; /* of the events */
    uint32_t parts;
    struct table objects, symbols, namesakes;
    struct arena arena;
};

/* What one recording's numbers are in the sum. */
struct matches {
    u32_vector events, frames;
};

/* `sum` is an open profile on a model of its own. Its frames are named for as long as the merger is open. */
void merger_open(struct merger *merger, struct profile *sum);
void merger_close(struct merger *merger);

/* The part's frames must have been named. The order of these calls decides that of the events. */
void merger_match(struct merger *merger, const struct profile *part, const struct events *events,
                  struct matches *matches);

/* Frees the matches. */
void merger_add(struct merger *merger, const struct profile *part, struct matches *matches, unsigned shard);

/* Call this after the last addition. */
void merger_finish(struct merger *merger);
