/*
 * Spans and marks that a program writes about itself.
 *
 *     RINGSIDE_BEGIN("request");
 *     RINGSIDE_MARK("bytes", size);
 *     RINGSIDE_END();
 *
 * These need no set-up. They do nothing until `ringside record` or ringside_trace_start() turns tracing on.
 * Then each thread writes to a lane of its own, in memory that a recorder can read even after a crash. A lane
 * has two buffers: the live one, and a spare that holds the snapshot.
 *
 * Any thread may call any function. Those marked "signal-safe" may also be called from a signal handler,
 * whatever it interrupted, and leave errno alone. Those that return int give a negated errno value on
 * failure. Nothing here ends the program, or prints unless asked to. Only ringside_trace_print() is a
 * cancellation point.
 *
 * Set the `size` of a struct that you pass in to its sizeof, and zero what you do not use. Structs that the
 * library hands out may gain members at the end.
 */
#ifndef RINGSIDE_TRACE_H
#define RINGSIDE_TRACE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define RINGSIDE_NAME_MAX 255       /* a longer name is cut */
#define RINGSIDE_DATA_MAX 3800      /* the most that one event can reserve */
#define RINGSIDE_RESET_WAIT_MS 1000 /* how long a reset waits for writers */

/*
 * Writing. All of this is signal-safe. A thread's first event takes a few system calls to get its lane, and
 * later ones take no lock and make no system call. A handler must not longjmp() out of a write.
 *
 * Spans nest, and end on the thread that began them. A name is any string, and is copied. The macros do not
 * evaluate their arguments while tracing is off.
 */
#define RINGSIDE_BEGIN(name) (RINGSIDE_IS_ON() ? ringside_trace_begin_string_(name) : (void)0)
#define RINGSIDE_END() (RINGSIDE_IS_ON() ? ringside_trace_end() : (void)0)
#define RINGSIDE_MARK(name, value) (RINGSIDE_IS_ON() ? ringside_trace_mark_string_(name, value) : (void)0)
#define RINGSIDE_IS_ON() __builtin_expect(__atomic_load_n(ringside_trace_gate, __ATOMIC_RELAXED) != 0, 0)

/* A call straight through the GOT is cheaper, and keeps the lazy binder out of signal handlers. */
#if defined(__GNUC__) && __GNUC__ >= 6 && !defined(__clang__)
#define RINGSIDE_DIRECT_ __attribute__((noplt))
#else
#define RINGSIDE_DIRECT_
#endif

/* What the macros call, for other languages and for names without a NUL. */
RINGSIDE_DIRECT_ void ringside_trace_begin(const char *name, size_t length);
RINGSIDE_DIRECT_ void ringside_trace_end(void);
RINGSIDE_DIRECT_ void ringside_trace_mark(const char *name, size_t length, int64_t value);

/*
 * Returns room for an event of `size` bytes, aligned to 8, and gives it its timestamp. Returns NULL if
 * tracing is off, or if the event is dropped. The same thread must then commit or discard it, once; both
 * accept NULL. Until then, readers see none of that thread's later events.
 */
void *ringside_trace_reserve(const char *name, size_t size);
void ringside_trace_commit(void *data);
void ringside_trace_discard(void *data);

enum ringside_when_full {
    RINGSIDE_OVERWRITE, /* the oldest page of events makes room */
    RINGSIDE_DROP       /* new events are dropped until the live reader makes room */
};

struct ringside_trace_options {
    size_t size;
    /* Of each buffer of the lanes made from now on: 16 KiB to 64 MiB, rounded up to a power of two. 0 is
     * 1 MiB, or what a recorder asks for. */
    size_t buffer_size;
    uint64_t when_full;
};

/* `options` may be NULL. Stopping keeps the events, and does not stop tracing for a recorder. */
int ringside_trace_start(const struct ringside_trace_options *options);
void ringside_trace_stop(void);

/* Starts a new trace now: the live reader and later snapshots ignore older events. Signal-safe. */
void ringside_trace_restart(void);

/*
 * Empties the live trace and the snapshot, forgets the worst span, and mends corrupt lanes. Writers are
 * disabled meanwhile, and their events count as dropped. It changes nothing if it fails:
 *   -ETIMEDOUT  a writer, perhaps dead or stopped, did not commit within RINGSIDE_RESET_WAIT_MS
 *   -EDEADLK    this thread is between a reserve and its commit
 *   -EBUSY      the snapshot is being read
 */
int ringside_trace_reset(void);

enum ringside_lanes {
    RINGSIDE_ALL_LANES,
    RINGSIDE_THIS_LANE /* the calling thread's */
};

/*
 * Makes the live buffers the snapshot, and starts a new trace in the spare ones. An event that was reserved
 * before the swap is committed to the snapshot. Signal-safe. A refusal leaves a note in the trace:
 *   -EBUSY        the snapshot is being read
 *   -EINPROGRESS  with RINGSIDE_THIS_LANE, this thread is between a reserve and its commit
 *   -ENOMEM       a lane's spare buffer was left for its first swap to map, and that failed
 */
int ringside_trace_swap(enum ringside_lanes lanes);

/* The trace's clock, in units of its own, for ringside_trace_keep_worst(). Signal-safe. */
uint64_t ringside_trace_ticks(void);

/*
 * If the time since `start_ticks` is the longest yet, swaps, limits the snapshot to that time, and returns 1.
 * Otherwise it returns 0, without a lock or a system call. If the swap is refused it returns that error, and
 * still keeps the latency, start and end. Signal-safe.
 */
int ringside_trace_keep_worst(enum ringside_lanes lanes, uint64_t start_ticks);

/* Counts are exact, and run from the start of the process. Discarded events are in none of them. */
struct ringside_trace_stats {
    size_t size;
    uint64_t written;     /* committed */
    uint64_t dropped;     /* never written: no room, no lane, too large, or writers were disabled */
    uint64_t overwritten; /* written, and overwritten before they were read */
    uint64_t cleared;     /* written, and passed over unread by a restart, a reset or a swap */
    uint64_t lanes;
    uint64_t corrupt; /* not 0 if a lane found itself corrupt. All are then disabled until a reset. */

    /* The worst span so far, in nanoseconds of CLOCK_MONOTONIC, or zeros. */
    uint64_t worst_latency, worst_start, worst_end;
    int64_t refused; /* the error of the latest swap, or 0 */
};

/* Signal-safe. */
int ringside_trace_get_stats(struct ringside_trace_stats *stats);

/* Prints the snapshot as text, after the worst span's latency, start and end. If cancelled, it holds nothing.
 */
int ringside_trace_print(int fd);

enum ringside_event_kind {
    RINGSIDE_EVENT_BEGIN = 1,
    RINGSIDE_EVENT_END,
    RINGSIDE_EVENT_MARK,
    RINGSIDE_EVENT_DATA, /* from ringside_trace_reserve() */
    RINGSIDE_EVENT_NOTE  /* from the library; the name is its text */
};

struct ringside_event {
    uint32_t kind;
    uint32_t depth;   /* the spans open around it, up to 1023 */
    int32_t tid, cpu; /* the CPU is -1 if unknown */
    uint64_t time;    /* nanoseconds of CLOCK_MONOTONIC */
    uint64_t lost;    /* events of its lane that were overwritten or dropped just before it */
    const char *name; /* without a NUL; an end has none */
    size_t name_length;
    int64_t value;
    const void *data;
    size_t data_size;
};

/* The unread events of one 4 KiB page of one lane. */
struct ringside_page {
    const struct ringside_event *const *events;
    size_t count; /* never 0 */
};

enum ringside_trace_part {
    RINGSIDE_LIVE,    /* one reader at a time, or -EBUSY. Each event is read once, which frees its room. */
    RINGSIDE_SNAPSHOT /* any number of readers, each from its start. It is not replaced until all close. */
};

/* One thread at a time may use a reader. It does not survive fork(): a child may only close it. */
struct ringside_reader;

int ringside_reader_open(struct ringside_reader **reader, enum ringside_trace_part part);
void ringside_reader_close(struct ringside_reader *reader);

/*
 * These return NULL if there is nothing to read at the moment. The result is a copy, valid until the next
 * call on the reader. Each thread's events come in order. By event, lanes are also merged by time.
 */
const struct ringside_event *ringside_reader_next(struct ringside_reader *reader);
const struct ringside_page *ringside_reader_next_page(struct ringside_reader *reader);

/* For the macros only. */
extern const uint32_t *ringside_trace_gate;

static inline void ringside_trace_begin_string_(const char *name)
{
    ringside_trace_begin(name, strlen(name));
}

static inline void ringside_trace_mark_string_(const char *name, int64_t value)
{
    ringside_trace_mark(name, strlen(name), value);
}

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
