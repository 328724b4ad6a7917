/* Groups a profile by keys: the self and total counts of each site in code, within each group of samples. */
#pragma once

#include "profile/projection.h"

struct row {
    uint32_t group, site;
    struct counts self;
    struct counts total;                /* of the samples that have it anywhere in their stack, once each */
    struct buffer samples;              /* those that it lists, for rows_next_sample() */
    uint32_t last_counted, last_listed; /* each the index of a sample, plus one */
};

typedef VECTOR(struct row) row_vector;

/* Which of its samples a row lists. */
enum row_listing {
    ROWS_LIST_NOTHING,
    ROWS_LIST_SELF,
    ROWS_LIST_TOTAL
};

struct grouping {
    const struct projection *sites;

    /* Returns a number below `group_count`, or NO_ID to leave the sample out. Several threads call it. */
    uint32_t (*group_of)(const void *context, const struct profile_sample *sample);
    const void *context;
    size_t group_count;
    enum row_listing listed;
};

/* For a grouping whose context is an array with the group of each set of labels. */
uint32_t rows_group_by_labels(const void *groups, const struct profile_sample *sample);

/* The rows come in the order of their groups. */
row_vector rows_sum(const struct profile *profile, struct grouping grouping);
void rows_free(row_vector *rows);

/*
 * Steps `index`, which starts as NO_ID, to the next sample in a cursor over a row's list. The list has the
 * steps as varints, so that it takes about a byte for each function of each stack. A step of 0 starts again.
 */
static inline bool rows_next_sample(struct cursor *list, uint32_t *index)
{
    while (cursor_left(list)) {
        uint32_t step = (uint32_t)cursor_varint(list);
        *index = step ? *index + step : NO_ID;
        if (step)
            return true;
    }
    return false;
}
