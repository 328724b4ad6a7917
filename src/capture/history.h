/*
 * The recent past of a capture: its records in time order, with their stacks unwound, in bounded memory.
 *
 * Workers hand records in as they come. The controlling thread puts them in order a round or two later, and
 * alone calls the functions here. Each record holds on to its thread's name and mappings, so the state of a
 * dead process lasts exactly as long as its last record.
 */
#pragma once

#include "capture/capture.h"
#include "capture/clip.h"

#define HISTORY_DEFAULT_MEMORY (256 * MIB)
#define HISTORY_LEAST_MEMORY MIB

struct history_options {
    uint64_t duration; /* nanoseconds to keep */
    size_t memory;     /* the most that the records may take */

    /*
     * Sees every record, side-band too, in time order; one that reached its ring very late comes late. Samples
     * are as `stored` describes them. The record is in the history already, so this may cut up to `time`, and
     * may look that time up in the capture's model. A LOST record also stands for what found no room here.
     * May be NULL.
     */
    void (*watch)(void *context, const struct record *record, uint64_t time);
    void *context;
};

struct history;

/* `stored` is from capture_describe_events(). Both must outlive the history, and the history its clips. */
struct history *history_open(struct capture *capture, const struct events *stored,
                             const struct history_options *options);
void history_close(struct history *history);

/* For the session. */
struct encoder *history_encoder(struct history *history);

/* Call this from the session's round_over(), and once more with `last` after the session has ended. */
void history_settle(struct history *history, bool last);

/* The times for which it has every record that the kernel delivered. */
struct time_range history_extent(const struct history *history);

/* Whether it starts later than its duration asks, for lack of memory. */
bool history_is_short(const struct history *history);

/* Adds what it has of a range, both ends included, to a clip. This shares memory, and copies next to nothing. */
void history_cut(struct history *history, struct time_range range, struct clip *clip);
