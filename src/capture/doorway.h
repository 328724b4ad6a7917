/*
 * The socket at which programs that use libringside hand over their trace memory as they start.
 *
 * What is queued there outlives its sender, so even the shortest program is seen. One thread at a time.
 */
#pragma once

#include "base/memory.h"
#include "trace/layout.h"

/* All zeros is a closed doorway, at which nothing arrives. */
struct doorway {
    struct layout_invitation invitation;
    bool is_open;
    bool is_unwanted; /* no trace is looked for by other means either */
    int fd;
    int_vector callers; /* connected, but yet to send */
};

/* Where sockets are forbidden it stays closed, and programs are found by their mappings instead. */
void doorway_open(struct doorway *doorway, size_t buffer_size);
void doorway_close(struct doorway *doorway);

/* Puts the invitation in our environment, for a command to inherit. Call it before starting threads. */
void doorway_invite_children(const struct doorway *doorway);

/* Takes one file that has arrived, for the caller to close, and its sender's pid. Returns false if none has.
 */
bool doorway_take(struct doorway *doorway, int *file, int *pid);
