/*
 * The rows that recordings give the table of docs/fleet.md, as JSON Lines, for ringside-fleet to hand to
 * Spark.
 *
 * A row names its recording only by a `source` number. Spark adds the columns that all of its rows share.
 */
#pragma once

#include "base/json.h"
#include "base/map.h"

/* ringside-fleet works only with a ringside of its own version. Raise both with any change to what they
 * exchange. */
#define FLEET_PROTOCOL "1"

enum fleet_kind {
    FLEET_RECORDINGS,
    FLEET_SAMPLES,
    FLEET_STACKS,
    FLEET_FRAMES,
    FLEET_COUNTS,
    FLEET_KINDS
};

/* All zeros is empty. One thread at a time. */
struct fleet_rows {
    struct json kinds[FLEET_KINDS];
    struct map stacks, frames; /* the IDs of those that have had their row */
};

static inline void fleet_end_row(struct json *json)
{
    json_close(json, '}');
    json_end_line(json);
}

static inline void fleet_rows_free(struct fleet_rows *rows)
{
    for (size_t kind = 0; kind < FLEET_KINDS; kind++)
        json_free(&rows->kinds[kind]);
    map_free(&rows->stacks);
    map_free(&rows->frames);
}
