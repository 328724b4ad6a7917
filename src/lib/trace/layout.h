/*
 * The memory that a traced program shares with recorders. docs/format.md describes it, and it is a lasting
 * contract: a change that an older recorder would misread takes a new version.
 *
 * Memory ordering, for a buffer's one writing thread and any number of readers:
 *   - `reserved` moves before a page is written to. A reader copies first and checks `reserved` after, as
 *     with a sequence lock, and so knows whether the page was overwritten meanwhile.
 *   - `committed` is stored with release once all before it is whole, and loaded with acquire.
 */
#pragma once

#include "base/macros.h"

#define LAYOUT_MAGIC "RINGLANE"
#define LAYOUT_VERSION 1
#define LAYOUT_FILE_NAME "ringside-trace"
#define LAYOUT_PATH "/memfd:" LAYOUT_FILE_NAME " (deleted)"
#define LAYOUT_VARIABLE "RINGSIDE_RECORDER"

/* Parts of the file start on a multiple of this, which suits every size of the machine's pages. */
#define LAYOUT_UNIT (64 * KIB)
#define LAYOUT_BEACON_OFFSET LAYOUT_UNIT
#define LAYOUT_FIRST_LANE_OFFSET (2 * LAYOUT_UNIT)

#define LAYOUT_MAX_LANES 4096
#define LAYOUT_PAGE UINT64_C(4096)
#define LAYOUT_MIN_BUFFER_BITS 14
#define LAYOUT_MAX_BUFFER_BITS 26

/* Bytes of the file that are locked for reading: by the program while it lives, and by each recorder. */
#define LAYOUT_LOCK_PROGRAM 0
#define LAYOUT_LOCK_RECORDER 1

#define LAYOUT_GATE_PROGRAM 1U
#define LAYOUT_GATE_RECORDER 2U

#define load_relaxed(place) __atomic_load_n(place, __ATOMIC_RELAXED)
#define load_acquire(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
#define store_relaxed(place, value) __atomic_store_n(place, value, __ATOMIC_RELAXED)
#define store_release(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
#define add_relaxed(place, value) __atomic_fetch_add(place, value, __ATOMIC_RELAXED)

enum layout_clock {
    LAYOUT_CLOCK_MONOTONIC,
    LAYOUT_CLOCK_COUNTER, /* the TSC, or arm64's virtual counter */
    LAYOUT_CLOCKS
};

/* Added to an invitation's buffer size if the user did not choose it. A program may then take less. */
#define LAYOUT_SIZE_IS_DEFAULT 1U

/* How a new process reaches the recorder. */
struct layout_invitation {
    uint64_t address, token, buffer_size;
};

struct layout_header {
    char magic[8];
    uint32_t version, clock;
    uint32_t pid; /* as the program sees it */
    uint32_t gate;
    uint32_t lane_count;
    uint32_t corrupt; /* 1 + the first lane that found itself so, or 0 */
    struct layout_invitation invitation;
    _Alignas(64) uint64_t laneless; /* events dropped for want of a lane */
    /* Each lane's offset in the file, plus the log2 of its buffers' size; or 0. */
    _Alignas(4096) uint64_t lanes[LAYOUT_MAX_LANES];
};

/*
 * A lane is two of these, padded to a unit, and then the pages of each. Positions are bytes, and only grow.
 */
struct layout_buffer {
    _Alignas(64) uint64_t reserved;
    uint64_t committed;
    uint64_t floor; /* what lies before this has been reset */
    uint64_t dropped;
};

struct layout_page {
    uint64_t written, dropped; /* the buffer's events before this page */
};

/* 1 to 5 are those of enum ringside_event_kind. */
enum layout_kind {
    LAYOUT_PADDING, /* the rest of the page is unused; only the word is there */
    LAYOUT_BEGIN,
    LAYOUT_END,
    LAYOUT_MARK,
    LAYOUT_DATA,
    LAYOUT_NOTE,
    LAYOUT_PENDING,
    LAYOUT_DISCARDED
};

/* Then a mark has its value, and data has its size and its padded bytes. The padded name comes last. */
struct layout_event {
    uint64_t word, ticks;
};

/* The fields of the word, as a shift and a width. */
#define LAYOUT_KIND 0, 3
#define LAYOUT_WORDS 3, 9
#define LAYOUT_NAME_LENGTH 12, 8
#define LAYOUT_DEPTH 20, 10
#define LAYOUT_CPU 30, 12
#define LAYOUT_TID 42, 22

#define LAYOUT_DEEPEST 1023
#define LAYOUT_NO_CPU 4095

static inline uint32_t layout_get(uint64_t word, unsigned shift, unsigned width)
{
    return (uint32_t)(word >> shift) & ((1U << width) - 1);
}

/* The value must fit. */
static inline uint64_t layout_put(uint64_t value, unsigned shift, unsigned width)
{
    (void)width;
    return value << shift;
}

static inline uint64_t layout_page_of(uint64_t position)
{
    return position & ~(LAYOUT_PAGE - 1);
}

static inline size_t layout_lane_size(unsigned buffer_bits)
{
    return LAYOUT_UNIT + align_up((size_t)2 << buffer_bits, LAYOUT_UNIT);
}

/* The abstract socket of an invitation. Returns the address's length. */
struct sockaddr_un;
unsigned layout_socket_address(const struct layout_invitation *invitation, struct sockaddr_un *out);

/* A lock on one of the bytes above lasts until its open file is closed and unmapped. */
bool layout_lock(int fd, int byte);
bool layout_is_locked_elsewhere(int fd, int byte);
