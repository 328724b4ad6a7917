#include "event/ring.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static bool map(struct ring *ring, int fd, size_t size, int protection)
{
    size_t page = (size_t)getpagesize();
    uint8_t *base = mmap(NULL, page + size, protection, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return false;
    *ring = (struct ring){(void *)base, base + page, size, 0, malloc(UINT16_MAX)};
    if (ring->wrapped)
        return true;
    ring_unmap(ring);
    errno = ENOMEM;
    return false;
}

bool ring_map(struct ring *ring, int fd, size_t size)
{
    return map(ring, fd, size, PROT_READ | PROT_WRITE);
}

bool ring_map_overwriting(struct ring *ring, int fd, size_t size)
{
    return map(ring, fd, size, PROT_READ);
}

void ring_unmap(struct ring *ring)
{
    if (ring->control)
        munmap(ring->control, (size_t)getpagesize() + ring->size);
    free(ring->wrapped);
    *ring = (struct ring){0};
}

uint64_t ring_head(const struct ring *ring)
{
    /* Pairs with the kernel's barrier between writing a record and publishing the head. */
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

void ring_fence(void)
{
    /* ThreadSanitizer refuses fences, and cannot see the kernel's writes anyway. */
#ifndef __SANITIZE_THREAD__
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
#endif
}

/* Records are aligned to 8 bytes, so a header never wraps. */
static struct bytes whole_record(const struct ring *ring, uint64_t position, uint8_t *room)
{
    size_t start = position & (ring->size - 1), before_end = ring->size - start;
    size_t size = record_size(ring->data + start);
    if (size <= before_end)
        return bytes_of(ring->data + start, size);
    memcpy(room, ring->data + start, before_end);
    memcpy(room + before_end, ring->data, MIN(size - before_end, ring->size));
    return bytes_of(room, size);
}

struct bytes ring_acquire(struct ring *ring, uint64_t head, size_t enough)
{
    size_t start = ring->tail & (ring->size - 1);
    size_t unread = head - ring->tail, before_end = ring->size - start;
    const uint8_t *first = ring->data + start;
    if (unread <= before_end && unread <= enough)
        return bytes_of(first, unread);

    struct bytes rest = bytes_of(first, MIN(unread, before_end));
    for (struct record record; (size_t)(rest.data - first) < enough && record_take(&rest, &record);)
        record_prefetch_after(&record);
    if (rest.data != first)
        return bytes_of(first, (size_t)(rest.data - first));

    return record_size(first) <= before_end ? bytes_of(first, 0)
                                            : whole_record(ring, ring->tail, ring->wrapped);
}

struct bytes ring_peek_newest(const struct ring *ring, uint64_t from, uint8_t *room)
{
    uint64_t head = ring_head(ring), at = from;
    if (head - from > ring->size)
        at = __atomic_load_n(&ring->control->data_tail, __ATOMIC_ACQUIRE);
    for (size_t size; at < head && (size = record_size(ring->data + (at & (ring->size - 1)))); at += size)
        if (at + size == head)
            return whole_record(ring, at, room);
    return bytes_of(room, 0);
}

void ring_release(struct ring *ring, struct bytes done)
{
    ring->tail += done.size;
    /* Our reads must be over before the kernel may write there again. */
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}
