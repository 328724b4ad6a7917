/*
 * Makes up the side-band that brings a reader up to date with a portrait, saying only what it has not said
 * yet. One thread at a time.
 */
#pragma once

#include "event/event.h"
#include "process/portrait.h"

struct narrator {
    struct sideband_stamp stamp;
    struct map threads, processes; /* the portrait that each was last told with */
    const struct portrait *kernel;
};

void narrator_open(struct narrator *narrator, const struct events *events);

/* Appends records dated `time`, which must not go back. The portrait must outlive the narrator. */
void narrator_tell(struct narrator *narrator, const struct portrait *portrait, uint64_t time,
                   struct buffer *out);

void narrator_free(struct narrator *narrator);
