/* One function between its callers and its callees, merged over all its stacks, as by pprof's peek. */
#pragma once

#include "base/error.h"
#include "profile/ranking.h"

/*
 * Flattens the profile, and makes one function of all that go by a name: clones, overloads and inlined
 * copies. The name is read as in profile/likeness.h. The error suggests what may have been meant.
 */
bool callers_choose(struct profile *profile, const char *typed, struct rank_subject *function,
                    struct error *err);

struct callers {
    struct rank own;             /* without counts if the event has no sample in it */
    struct ranking above, below; /* each the heaviest first */
};

void callers_open(struct callers *callers, const struct profile *profile, struct rank_subject function,
                  uint32_t event);
void callers_close(struct callers *callers);
