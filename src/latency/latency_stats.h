/*
 * Counts every interval, and keeps the worst, in bounded memory. One thread at a time.
 *
 * The kernel reports lost events only once there is room again, and by then an interval that spans them may
 * have ended. So one that would set a record waits a moment before it counts.
 */
#pragma once

#include "base/buffer.h"
#include "base/table.h"
#include "latency/histogram.h"
#include "latency/interval.h"
#include "process/model.h"

#define LATENCY_STATS_MAX_WINDOWS 1000
#define LATENCY_STATS_PATIENCE (500 * NS_PER_MS)

/* Why a window is not whole. */
enum {
    GAP_TOO_LONG = 1 << 0,  /* it began before the history did */
    GAP_NO_MEMORY = 1 << 1, /* likewise, since the history's memory was full */
    GAP_DROPPED = 1 << 2,   /* worse windows took all the memory */
    GAP_LOST = 1 << 3,
    GAP_THROTTLED = 1 << 4,
};

/* An interval with the time just before it. */
struct window {
    struct interval interval;
    uint64_t from;
    unsigned gaps;
    size_t run;
    char comm[INTERVAL_COMM_SIZE];
    struct buffer text; /* its trace, once that has been made */
    void *kept;         /* the keeper's own */
    char name[];        /* what the interval's points to; its raw data follows */
};

typedef VECTOR(struct window *) window_vector;

/* For a source that cannot be read twice: called when a window joins the worst, and when it leaves them. */
struct keeper {
    void (*keep)(struct keeper *keeper, struct window *window);
    void (*release)(struct keeper *keeper, struct window *window);
};

struct latency_stats_options {
    enum interval_kind kind;
    const char *name; /* only intervals with this one, or NULL */
    size_t max_windows;
    uint64_t over;                       /* a window is longer than this */
    uint64_t warmup, duration;           /* from the origin; a duration of 0 has no end */
    const char *start_event, *end_event; /* for INTERVAL_BETWEEN, as they were typed */
};

struct latency_stats {
    struct latency_stats_options options;
    struct model *model;
    struct keeper *keeper; /* may be NULL */
    uint64_t origin;
    size_t run; /* each has an origin and a clock of its own */

    struct histogram *all;
    struct table by_name; /* of struct histogram *, for the first few hundred names */
    window_vector worst;  /* the longest first */
    uint64_t over_count;  /* open ones too */

    /* Those that were still open are among the worst, but in no histogram. */
    uint64_t open_count;
    struct interval longest_open;
    char *longest_open_name; /* NULL if there is none */

    /* Those that were left out. */
    uint64_t spanning_losses, unfinished, warming_up, named_otherwise;
    uint64_t ended_at_jumps; /* these do count */

    window_vector waiting; /* from `next_waiting` on */
    size_t next_waiting;
};

void latency_stats_open(struct latency_stats *stats, const struct latency_stats_options *options,
                        struct model *model);
void latency_stats_close(struct latency_stats *stats);

/* `lost_at` is the latest time at which events that bear on it are known to have been lost, or 0. */
void latency_stats_add(struct latency_stats *stats, const struct interval *interval, uint64_t lost_at);

/* The name of an interval's thread, or of the task that a wake-up is for. */
const char *latency_stats_comm(const struct latency_stats *stats, const struct interval *interval);

/* Says that events may be missing from `since` until now, for intervals on one CPU or with -1 on any. */
void latency_stats_note_loss(struct latency_stats *stats, uint64_t since, int32_t cpu);

/* Counts those that have waited long enough by now. At the end, give UINT64_MAX. */
void latency_stats_advance(struct latency_stats *stats, uint64_t now);

/* Appends what a recording of the windows says of them: which were open, and until when. */
void latency_stats_encode_windows(const struct latency_stats *stats, struct buffer *out);

/* If that lists an interval with this start as open, gives it the listed end and returns true. */
bool latency_stats_find_open(struct bytes windows, struct interval *interval);

/* How long after its end a window may be kept. */
uint64_t latency_stats_patience(const struct latency_stats *stats);

/* The time after which nothing counts. */
uint64_t latency_stats_deadline(const struct latency_stats *stats);
