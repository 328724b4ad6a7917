/*
 * A traced program's shared memory, seen from outside. One thread at a time.
 *
 * The program may be of any version, and may write anything there at any time. A recorder changes only the
 * gate and the invitation, so it never disturbs the program's own readers, or another recorder.
 */
#pragma once

#include "base/warnings.h"
#include "capture/usertrace/transcript.h"

#include <sys/types.h>

struct traced_lane {
    uint8_t *memory;
    size_t size;
    struct transcript transcript;
};

struct traced {
    int pid, fd;
    ino_t inode;
    uint64_t size;
    struct layout_header *header;
    enum layout_clock clock;
    int32_t inner_pid;
    VECTOR(struct traced_lane *) lanes; /* NULL where the program has none */
    uint64_t laneless;
    bool dead; /* as its reader last found */
    struct warnings *warnings;
};

/*
 * Maps the file that `file` is open on, and turns tracing on. Unless it came by invitation, the events that
 * are there already are left out. Returns NULL, with a note, if it cannot be read.
 */
struct traced *traced_open(int file, int pid, const struct layout_invitation *invitation, bool invited,
                           struct warnings *warnings);

/* Turns tracing off again, unless another recorder wants it. */
void traced_close(struct traced *traced);

/* False after an exit or an exec. */
bool traced_is_alive(const struct traced *traced);

/* Reads every lane. `flush` empties the pass's output when that is large, and ends the pass if it fails. */
bool traced_read(struct traced *traced, struct transcript_pass pass, bool (*flush)(void *context),
                 void *context);
