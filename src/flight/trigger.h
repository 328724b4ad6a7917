/*
 * The events of --switch-output-event. They are only counted, so they need no ring, and a flood of them costs
 * the recorder nothing. For the controlling thread.
 */
#pragma once

#include "capture/counters.h"

/* All zeros never fires. */
struct trigger {
    struct counters counters;
    u64_vector hits; /* by counter, that have yet to make up its period */
};

/* Counting starts at once, or with the target's command. On failure, close it all the same. */
bool trigger_open(struct trigger *trigger, const struct catalog *catalog, const selection *chosen,
                  const struct target *target, struct error *err);
void trigger_close(struct trigger *trigger);

/* Whether any has fired since the last call. One with a period term fires once in so many hits. */
bool trigger_has_fired(struct trigger *trigger);
