/* A profile in pprof's format: a gzipped `perftools.profiles.Profile` message. */
#pragma once

#include "base/output.h"
#include "event/event.h"
#include "profile/profile.h"

/* What it can tell apart, and writes as labels. */
#define PPROF_DETAILS                                                                              \
    (PROFILE_STACKS | PROFILE_INLINES | PROFILE_LINES | PROFILE_COMM | PROFILE_PID | PROFILE_TID | \
     PROFILE_SPAN | PROFILE_STATE | PROFILE_HOST | PROFILE_TAGS | PROFILE_CLOCK_RATES)

struct pprof_style {
    const struct event *event; /* whose periods the weights are; NULL if there is none */
    bool with_inlines;
    uint64_t start, duration; /* nanoseconds, the first since 1970; 0 if unknown */
};

/* The profile has been sorted by address. */
bool pprof_print(const struct profile *profile, const struct pprof_style *style, const struct output *output,
                 struct error *err);
