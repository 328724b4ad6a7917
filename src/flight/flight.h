/*
 * The flight recorder, for days on end: it keeps the recent past and writes snapshots of it, or it writes
 * everything and goes on to a new file now and then. For the controlling thread.
 *
 * A file is asked for at some moment, and written a few rounds later, once the watermark has passed that.
 */
#pragma once

#include "flight/backward.h"
#include "flight/history.h"
#include "flight/rotation.h"
#include "perfdata/write/series.h"

struct flight_options {
    uint64_t duration; /* of the history to keep, or 0 */
    size_t memory;
    bool switches;         /* each file takes up where the one before ended */
    uint64_t size, period; /* after which it switches unasked; or 0 */
    size_t max_files;      /* or 0 */
    bool with_sources;
    bool stamps_last; /* the last snapshot is named by its time, as the others are */
    struct writer_options file;
};

/* What became of one file. */
struct flight_file {
    const char *path;
    const struct error *failure; /* or NULL; then the rest is not set */
    struct encoder_tally tally;
    uint64_t size;
    uint64_t watched_until; /* no record is missing before this */
    bool is_snapshot;
    bool starved;        /* the memory cap cut the history short */
    uint64_t whole_time; /* if a ring was overwritten, how far back every ring reaches; or 0 */
};

struct flight {
    /* The caller sets these, and zeros the rest. */
    struct flight_options options;
    struct capture *capture;
    const struct events *stored;
    const struct features *features;
    void (*written)(void *context, const struct flight_file *file);
    void *context;

    struct encoder encoder;  /* the capture's consumer */
    struct history *history; /* or else the rotation is used */
    struct backward backward;
    struct rotation rotation;
    struct series series;
    VECTOR(struct flight_cut) cuts;
    uint64_t cuts_made; /* whether or not their files could be written */
    uint64_t intake_at_cut, next_period;
    bool to_stream;
};

/* On failure, close it all the same. */
bool flight_open(struct flight *flight, struct error *err);
void flight_close(struct flight *flight);

/* For capture_run(). A snapshot that cannot be written is reported, and the flight goes on. */
void flight_tick(void *flight, bool asked);
bool flight_round_over(void *flight, struct error *err);

/* A file that has been written counts towards `max_files`, and may be removed, only after this. */
void flight_release(struct flight *flight, const char *path);

/* Writes the last files, after capture_run(). */
bool flight_finish(struct flight *flight, struct error *err);
