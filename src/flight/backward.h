/*
 * Sample rings that the kernel writes backwards and overwrites, for `record --overwrite`. For the controlling
 * thread.
 *
 * Nothing drains them. Twice a second a scan notes whose records they hold, so that those threads' names
 * and mappings are kept until the records are overwritten, and no longer.
 */
#pragma once

#include "capture/capture.h"
#include "flight/clip.h"

struct backward {
    struct capture *capture;
    VECTOR(struct backward_ring) rings;
    size_t margin; /* the most that an unfinished write can have spoilt */
    bool copies_stacks;
    uint64_t scanned_at;
};

/* What one ring held. A position is how many bytes the kernel had written by the end of a record. */
struct ring_copy {
    uint64_t newest;       /* the position of the first record */
    struct buffer records; /* whole ones, the newest first */
    uint64_t start;        /* the time of the oldest, or UINT64_MAX */
    bool overrun;          /* older ones that were wanted had been overwritten */
};

typedef VECTOR(struct ring_copy) ring_copy_vector;

void backward_open(struct backward *backward, struct capture *capture);
void backward_close(struct backward *backward);

/* The bytes that the kernel has written to all the rings. */
uint64_t backward_intake(const struct backward *backward);

/* Call this after each round, unless copies are waiting for backward_cut(). */
void backward_scan(struct backward *backward);

/* The time of the oldest record, roughly; or 0 while none has been overwritten. */
uint64_t backward_oldest(const struct backward *backward);

/* Copies what is in the rings and has not been saved before. */
ring_copy_vector backward_save(struct backward *backward);

/*
 * Adds the records from `since` on to a clip's last range. Saves must come in order, each once the capture's
 * watermark has passed it.
 */
void backward_cut(struct backward *backward, const ring_copy_vector *copies, uint64_t since,
                  struct clip *clip);

void ring_copies_free(ring_copy_vector *copies);
