/* Numbers for the calls at each location of a profile, such that those which a view shows alike share one. */
#pragma once

#include "profile/profile.h"

struct projection {
    u32_vector ids;    /* of each location's calls, the innermost first */
    uint32_t *first;   /* by location, and then the end: where its calls are in `ids` */
    uint32_t *of_leaf; /* by location: that of profile_leaf_call() */
    uint32_t count;    /* one more than the greatest number */
};

/* Returns a call's number, or NO_ID to leave it out. */
typedef uint32_t projector(void *context, const struct location *location, struct call call);

/* Without a projector, a call's number is that of its function. */
void projection_open(struct projection *projection, const struct profile *profile, projector *number,
                     void *context);
void projection_close(struct projection *projection);
