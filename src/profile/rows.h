/* Groups a profile by keys: the self and total counts of each site in code, within each group of samples. */
#pragma once

#include "profile/projection.h"

struct row {
    uint32_t group, site;
    struct counts self;
    struct counts total; /* of the samples that have it anywhere in their stack, once each */
    u32_vector samples;  /* the indices of those that it lists */
    size_t last_sample;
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
