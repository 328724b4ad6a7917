/*
 * Our own data inside a recording, where perf passes over it.
 *
 * An extension is one zstd frame, cut into records of a type that perf has retired but still skips. So the
 * same bytes can follow a file's last section or ride in a pipe. Its last record gives its whole size, and
 * it is found from its end.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "event/event.h"

/* These numbers are stored in recordings. A changed layout takes a new one. */
enum extension_kind {
    EXTENSION_FEATURES = 1,  /* a copy of the header's sections, just before the data */
    EXTENSION_NAMES = 2,     /* at the very end */
    EXTENSION_WINDOWS = 3,   /* first in the data of a recording that holds only latency windows */
    EXTENSION_WATCH_END = 4, /* just before the names */
    EXTENSION_TOTALS = 5,    /* just before that */
    EXTENSION_LABELS = 6,    /* just before the features, or among the records that open a stream */
};

void extension_encode(enum extension_kind kind, struct bytes contents, struct buffer *out);

/* Says that every event was recorded until this time, however long before it the last record came. */
void extension_encode_watch_end(uint64_t time, struct buffer *out);

/* Each event's `count` and `time_running`. Nothing is written if no event has them. */
void extension_encode_totals(const struct events *events, struct buffer *out);
void extension_decode_totals(struct bytes contents, struct events *events);

/* A set of tags (base/tags.h). Nothing is written for an empty one. */
void extension_encode_labels(const char *tags, struct buffer *out);
bool extension_decode_labels(struct bytes contents, struct buffer *tags, struct error *err);

/* Puts an extension together from its records. All zeros is ready for use. */
struct extension_reader {
    struct buffer packed;
};

bool extension_owns(const struct record *record);

/* Takes the next record. After the last one, sets *kind, which is otherwise 0, and fills `contents`. */
bool extension_take(struct extension_reader *reader, const struct record *record, uint32_t *kind,
                    struct buffer *contents, struct error *err);

/*
 * Reads the extension of a kind that ends at *offset in a file, and moves that to its start. If there is
 * none, `contents` stays empty.
 */
bool extension_read_before(int fd, uint64_t *offset, enum extension_kind kind, struct buffer *contents,
                           struct error *err);
