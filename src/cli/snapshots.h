/* The part of `record` that is for flight recording: its options, and what it says of each file. */
#pragma once

#include "cli/capture_options.h"
#include "flight/flight.h"

struct snapshots {
    struct flight flight;
    bool overwrite, limits_files, quiet;
    bool any_failed;
};

struct option_group snapshots_options(struct snapshots *snapshots);

/* Whether any option asked for a flight. */
bool snapshots_are_wanted(const struct snapshots *snapshots);

/* Call this before capture_options_resolve(). It refuses options that contradict each other. */
bool snapshots_resolve(struct snapshots *snapshots, struct capture_options *capture_options, const char *path,
                       struct error *err);

/* One line on what is kept in memory, if anything is. */
void snapshots_say_plan(const struct snapshots *snapshots);
