/*
 * A flight recorder's buffer: its records in time order, in bounded memory.
 *
 * Any thread may hand records in. One thread puts them in order a round or two later, and alone calls the
 * other functions. Each record holds on to its thread's name and mappings, so the state of a dead process
 * lasts exactly as long as its last record.
 */
#pragma once

#include "flight/clip.h"
#include "perfdata/write/encoder.h"

#define HISTORY_DEFAULT_MEMORY (256 * MIB)
#define HISTORY_MIN_MEMORY MIB

struct history_options {
    uint64_t duration; /* nanoseconds to keep */
    size_t memory;     /* the most that the records may take once they are in order */

    /*
     * Sees every record, side-band too, in time order; one that reached its ring very late comes late. The
     * record is in the history already, so this may cut up to `time`, and may look that time up in the model.
     * A LOST record also stands for what found no room here. May be NULL.
     */
    void (*watch)(void *context, const struct record *record, uint64_t time);
    void *context;
};

struct history;

/* `events` describes the records. The model must outlive the history and its clips. */
struct history *history_open(struct model *model, const struct events *events,
                             const struct history_options *options);
void history_close(struct history *history);

/* Takes whole records in any order, directly or as an encoder's sink. */
void history_append(struct history *history, struct bytes records);
struct sink *history_sink(struct history *history);

/* The bytes that have been handed in. */
uint64_t history_intake(const struct history *history);

/*
 * Says that every record up to the watermark has been handed in, and that the model still knows all the time
 * since the last call. Call it after each round, and once more after capture_run().
 */
void history_advance(struct history *history, uint64_t watermark);

/* The times for which it has every record that the kernel delivered. */
struct time_range history_extent(const struct history *history);

/* Whether it starts later than its duration asks, for lack of memory. */
bool history_is_short(const struct history *history);

/* Whether some records from a time on were dropped for lack of memory. */
bool history_lacks(const struct history *history, uint64_t time);

/* Adds what it has of a range, both ends included, to a clip. The two share the records. */
void history_cut(struct history *history, struct time_range range, struct clip *clip);

/* Drops the records that it has up to and including a time. */
void history_forget(struct history *history, uint64_t time);
