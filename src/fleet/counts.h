/*
 * The rows of `counts`: what profgen would count, by offset in each file that has a build ID, so that the
 * binary is needed only when a profile is made. One thread at a time.
 */
#pragma once

#include "fleet/rows.h"
#include "pipeline/branches.h"

/* The offset of whatever is in another file. */
#define FLEET_OUTSIDE UINT64_MAX

/* In a context: its source, its target, and whether it was mispredicted. */
#define FLEET_BRANCH_WORDS 3

enum count_kind {
    COUNT_ADDRESS,
    COUNT_RANGE,
    COUNT_BRANCH,
    COUNT_MISPREDICTED,
    COUNT_SAMPLES, /* that those ranges and branches came from */

    /* To follow a stack through branches takes their instructions, so a sample that has both is kept whole.
     */
    COUNT_CONTEXT,
    COUNT_KINDS
};

extern const char *const fleet_count_names[COUNT_KINDS];

struct fleet_counter {
    struct branch_consumer consumer;
    const char *tags; /* of the next sample, interned; for the owner to set */

    struct table groups, counts;
    VECTOR(struct object *) touched;
    u64_vector key;
};

void fleet_counter_open(struct fleet_counter *counter);
void fleet_counter_close(struct fleet_counter *counter);

/* The recording that was counted must still be open. */
void fleet_add_counts(struct fleet_rows *rows, uint64_t source, const struct fleet_counter *counter);
