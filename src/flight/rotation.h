/*
 * One recording written as a run of files, each of which stands alone.
 *
 * Files are divided by timestamp, so each record is in exactly one. From the moment that a cut is planned,
 * later records wait in memory; once every earlier one has been written, the next file begins with the
 * threads, mappings and open spans of that moment. Workers append through the sink. The rest is for the
 * controlling thread.
 */
#pragma once

#include "base/thread.h"
#include "event/open_spans.h"
#include "perfdata/write/encoder.h"
#include "process/model.h"

/* A file that is being written, with features of its own. */
struct flight_writer {
    struct writer *writer;
    struct features features;
};

/* It is dated `time`, unless that is UINT64_MAX. */
struct flight_writer *flight_writer_open(const struct writer_options *options, const struct events *stored,
                                         const struct features *features, uint64_t time, struct error *err);
void flight_writer_close(struct flight_writer *file);

struct rotation {
    struct sink sink;
    struct model *model;
    const struct events *events;
    const struct features *features;
    unsigned rings; /* the last is that of side-band and traces */
    bool compresses;

    struct fair_rwlock file_lock; /* held for writing only to change files */
    struct flight_writer *file;
    _Atomic uint64_t cut;    /* the last time that belongs in it */
    _Atomic uint64_t intake; /* the bytes for files that had no cut planned when they came */

    pthread_mutex_t lock;
    struct buffer *waiting; /* by ring */
    struct open_spans spans;
};

/* Everything must outlive the rotation. On failure, close it all the same. */
bool rotation_open(struct rotation *rotation, struct model *model, const struct events *stored,
                   const struct features *features, unsigned rings, const struct writer_options *first,
                   struct error *err);
void rotation_close(struct rotation *rotation);

/* Plans to end the file at the time that `now` gives, and returns that. No other cut may be planned. */
uint64_t rotation_plan(struct rotation *rotation, uint64_t (*now)(void *context), void *context);

/*
 * Makes the planned cut, once the watermark has passed it, and plans the next or UINT64_MAX. Returns the
 * file that has ended, or NULL.
 */
struct flight_writer *rotation_switch(struct rotation *rotation, const struct writer_options *next,
                                      uint64_t next_cut, struct error *err);
