/*
 * What the side-band lines of `perf script` text say is mapped where, as of the last line that was taken.
 * One writer, or any number of readers.
 *
 * Text often lacks pids and forks, so beside each process's own space there is a shared one. It holds the
 * latest wanted mapping at each address, from any process.
 */
#pragma once

#include "input/text/token.h"
#include "pipeline/branches.h"

struct text_mappings {
    struct objects *objects;
    struct branch_consumer *consumer;

    /* The rest starts as zeros. */
    struct map processes; /* by pid */
    struct map threads;   /* the pid of each tid that differs from it */
    struct space *shared;
    struct map first_mappers; /* of each wanted object */
    bool any;                 /* there has been a mapping */
    struct object *contested; /* a wanted object whose samples only a pid can tell from others */
};

/* Takes a line from its "PERF_RECORD_" on. Lines that say nothing about mappings are passed over. */
bool text_mappings_take(struct text_mappings *mappings, struct token sideband, struct error *err);

/* The process of a thread, as far as the text has said. */
int32_t text_mappings_pid(const struct text_mappings *mappings, int32_t tid);

/* Returns NULL for a process that has not been mentioned. */
const struct space *text_mappings_space(const struct text_mappings *mappings, int32_t pid);

void text_mappings_free(struct text_mappings *mappings);

/* Gives `objects` the build IDs in a file of `perf buildid-list` output. */
bool text_mappings_read_build_ids(struct objects *objects, const char *path, struct error *err);
