/*
 * A kernel perf ring, read in batches of whole records.
 *
 * One thread owns a ring. Reading neither allocates nor locks.
 */
#pragma once

#include "event/record.h"

struct ring {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size;      /* of the data, a power of two */
    uint64_t tail;    /* everything before this has been handed back */
    uint8_t *wrapped; /* room to put together a record that wraps around the end */
};

/* Maps the ring of an open event. On failure errno says why: EPERM is the locked-memory limit. */
bool ring_map(struct ring *ring, int fd, size_t size);

/* The same for an event with `write_backward`. The kernel overwrites old records, and needs none released. */
bool ring_map_overwriting(struct ring *ring, int fd, size_t size);
void ring_unmap(struct ring *ring);

/* How far the kernel has written. */
uint64_t ring_head(const struct ring *ring);

/* Between reading bytes that the kernel may overwrite, and asking ring_head() whether it has. */
void ring_fence(void);

/*
 * Returns some of the unread records before `head`, or none if there are none. It takes no further
 * record once it has `enough` bytes. They stay valid until ring_release().
 */
struct bytes ring_acquire(struct ring *ring, uint64_t head, size_t enough);

/*
 * For any thread: the last record that has been written, found by walking on from one at the position
 * `from`, which may have been released. It is put together in `room` if it wraps. The kernel may overwrite it
 * once it has been released and the ring has filled.
 */
struct bytes ring_peek_newest(const struct ring *ring, uint64_t from, uint8_t *room);

/* Hands the space back to the kernel. */
void ring_release(struct ring *ring, struct bytes done);
