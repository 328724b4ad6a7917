/* What a wall-time profile adds up apart from its stacks: time by state, and by who ended the wait. */
#pragma once

#include "base/table.h"
#include "event/wait.h"

/* One thread at a time. All zeros is an empty tally. */
struct wall_tally {
    uint64_t by_state[WAIT_STATES];   /* nanoseconds of waits; the clock's samples are not in it */
    uint64_t by_origin[WAIT_ORIGINS]; /* the same, but only of time off the CPU */
    struct table wakers;              /* from "NAME (TID)" or "[interrupt]" to nanoseconds */
};

void wall_tally_add(struct wall_tally *tally, const struct wait *wait, uint64_t duration);
void wall_tally_merge(struct wall_tally *sum, const struct wall_tally *part);
void wall_tally_free(struct wall_tally *tally);

/* The waker as a report names it, interned in `names`; or NULL if no wake-up was seen. */
const char *wall_waker_name(struct table *names, const struct wait *wait);
