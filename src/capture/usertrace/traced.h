/*
 * A traced program's shared memory, seen from outside. One thread at a time.
 *
 * The program may be of any version, and may write anything there at any time. A recorder changes only the
 * gate and the invitation, so it never disturbs the program's own readers, or another recorder.
 */
#pragma once

#include "base/warnings.h"
#include "capture/target/target.h"
#include "event/synthetic.h"
#include "lib/trace/ticks.h"

/* What all the lanes that are read in one pass share. */
struct trace_pass {
    struct buffer *out;
    struct sideband_stamp stamp; /* with the program's pid */
    const struct target *target;
    const struct ticks_scale *scale; /* later events than its latest anchor are left for the next pass */
    uint64_t since;                  /* when sampling began, or UINT64_MAX if it has yet to */
    bool last;                       /* also take what is stuck behind an unfinished write */
    bool runs_on;                    /* it is the last, and the program is alive */
};

struct traced {
    int pid, fd;
    uint64_t inode, size;
    struct layout_header *header;
    enum layout_clock clock;
    int32_t inner_pid;                  /* as the program sees it */
    VECTOR(struct lane_reader *) lanes; /* NULL where the program has none */
    uint64_t laneless;
    bool dead; /* as its reader last found */
    struct warnings *warnings;
};

/*
 * Maps the file that `file` is open on, and turns tracing on. Unless it came by invitation, the events that
 * are there already are left out. Returns NULL, with a warning, if it cannot be read.
 */
struct traced *traced_open(int file, int pid, const struct layout_invitation *invitation, bool invited,
                           struct warnings *warnings);

/* Turns tracing off again, unless another recorder wants it. */
void traced_close(struct traced *traced);

/* False after an exit or an exec. */
bool traced_is_alive(const struct traced *traced);

/* Reads every lane. `flush` empties the pass's output when that is large, and ends the pass if it fails. */
bool traced_read(struct traced *traced, struct trace_pass pass, bool (*flush)(void *context), void *context);
