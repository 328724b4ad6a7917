/* The part of `record` that is for flight recording: its options, and what it says of each file. */
#pragma once

#include "cli/capture_options.h"
#include "cli/output_hook.h"
#include "flight/flight.h"
#include "flight/trigger.h"

struct snapshots {
    struct capture_options *capture_options; /* for the caller to set */
    struct flight flight;
    selection trigger_events;
    struct trigger trigger;
    bool is_triggered; /* and the file for that has yet to be asked for */
    struct output_hook hook;
    bool overwrite, limits_files, quiet;
    bool any_failed;
};

struct option_group snapshots_options(struct snapshots *snapshots);
void snapshots_close(struct snapshots *snapshots);

/* Whether any option asked for a flight. */
bool snapshots_are_wanted(const struct snapshots *snapshots);

/* Call this before capture_options_resolve(). It refuses options that contradict each other. */
bool snapshots_resolve(struct snapshots *snapshots, const char *path, struct error *err);

/* Call this once the target is known. */
bool snapshots_open_trigger(struct snapshots *snapshots, struct error *err);

/* For each of the capture's ticks, even without a flight. */
void snapshots_tick(struct snapshots *snapshots, bool asked);

/* One line on what is kept in memory, if anything is. */
void snapshots_say_plan(const struct snapshots *snapshots);
