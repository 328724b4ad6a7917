/*
 * The private state behind <ringside/trace.h>: one tracer for the process, and a lane for each thread. A lane
 * is two ring buffers, the live one and a spare for the snapshot, as in ftrace.
 *
 * Sizes and addresses are kept here and never taken from the shared memory, so whatever happens to that, no
 * write lands outside it.
 */
#pragma once

#include "lib/trace/cancel.h"
#include "lib/trace/page.h"
#include "lib/trace/region.h"
#include "lib/trace/ticks.h"

#include <pthread.h>
#include <signal.h>

struct lane_buffer {
    /* The owning thread's. A reset may change them once it has disabled writers and seen no nesting. */
    _Alignas(CACHE_LINE) struct page_source source;
    uint64_t published, written;
    uint32_t nesting; /* writes under way; the last to finish publishes them all */
    struct lane *lane;
    uint64_t quick_end;   /* the usual write may go up to here: the end of the published page, or less */
    uintptr_t quick_base; /* added to a position in that page, it gives an address */

    /* Under the lock. */
    _Alignas(CACHE_LINE) struct page_cursor unread; /* the owner looks at its position when a page is full */
    struct page_cursor snapshot;                    /* where that starts, while this is the spare */
    uint64_t start;                                 /* readers ignore events with fewer ticks */
};

struct lane {
    struct lane_buffer *live; /* NULL in a lane that a fork left behind */
    const uint32_t *gate;
    uint64_t tid_field;
    const int32_t *cpu; /* where the kernel keeps the owner's CPU, or NULL */
    uint32_t depth;
    int32_t owner;
    bool orphaned;
    uint32_t index;
    uint64_t offset; /* in the file */
    enum memlock_mode memlock;
    struct lane_buffer buffers[2]; /* the second's pages are NULL until they are mapped */
};

#define TRACER_CORRUPT 1U
#define TRACER_RESETTING 2U /* added once for each reset under way */

struct tracer {
    uint32_t disabled;
    enum layout_clock clock;
    uint32_t lane_count, next_to_probe;
    unsigned buffer_bits; /* as the program chose, or 0 */
    bool drops;
    int failure; /* why there is no region */
    struct region region;

    /* Under the lock. */
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct ticks_scale scale;
    uint64_t start;                /* of the live trace */
    uint64_t overwritten, cleared; /* added to atomically */
    unsigned snapshot_readers;
    bool has_live_reader;
    struct ringside_reader *live_reader;   /* kept when closed, with what it had fetched */
    struct ticks_scale snapshot_scale;     /* as of the latest swap */
    uint64_t snapshot_start, snapshot_end; /* its limits in ticks; an end of 0 is none */
    uint64_t worst_ticks, worst_start, worst_end;
    int refused;

    struct lane *lanes[LAYOUT_MAX_LANES]; /* NULL until ready */
};

#pragma GCC visibility push(hidden)

extern struct tracer tracer;

/* In the static TLS block, since any other model can allocate on first use. */
#define STATIC_TLS __thread __attribute__((tls_model("initial-exec")))
extern STATIC_TLS struct lane *tracer_own_lane;

/* Gives this thread a lane, or counts a dropped event and returns NULL. Signal-safe. */
struct lane *tracer_claim_lane(void);

/* Maps the second buffer, unless that has been done. Call it under the lock. */
bool lane_map_spare(struct lane *lane);

/* Disables every lane. */
void tracer_report_corrupt(const struct lane *lane);

/* For all but writers. Signals and cancellation wait while it is held, so a handler may take it too. */
struct tracer_hold {
    sigset_t mask;
    int saved_errno, cancel_state;
};

struct tracer_hold tracer_lock(void);
void tracer_unlock(struct tracer_hold *hold);
#define WITH_TRACER_LOCK \
    __attribute__((unused)) CLEANUP(tracer_unlock) struct tracer_hold hold_ = tracer_lock()

/* Shows readers all that is reserved. The caller is the only writer, and has no write under way. */
void lane_publish(struct lane_buffer *buffer);

/* Gives up the writes that a dead owner left unfinished. */
void lane_abandon_writes(struct lane_buffer *buffer);

void lane_write_note(const char *text);

#pragma GCC visibility pop

/* Returns NULL if that lane is not ready, or if a fork left it behind. */
static inline struct lane *tracer_lane(size_t index)
{
    struct lane *lane = load_acquire(&tracer.lanes[index]);
    return lane && load_acquire(&lane->live) ? lane : NULL;
}

static inline struct lane_buffer *lane_spare(struct lane *lane)
{
    return &lane->buffers[load_relaxed(&lane->live) == &lane->buffers[0]];
}

static inline void lane_set_unread(struct lane_buffer *buffer, struct page_cursor to)
{
    buffer->unread.written = to.written;
    buffer->unread.dropped = to.dropped;
    store_release(&buffer->unread.position, to.position);
}

static inline bool lane_is_writing(const struct lane *lane)
{
    return load_acquire(&lane->buffers[0].nesting) || load_acquire(&lane->buffers[1].nesting);
}

/* The first lane from `index` on, or NULL. */
static inline struct lane *tracer_next_lane(uint32_t index)
{
    struct lane *lane = NULL;
    while (!lane && index < load_relaxed(&tracer.lane_count))
        lane = tracer_lane(index++);
    return lane;
}

#define each_lane(name) \
    for (struct lane *name = tracer_next_lane(0); name; name = tracer_next_lane((name)->index + 1))
