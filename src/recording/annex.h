/*
 * Our own data inside a recording, where perf passes over it.
 *
 * An annex is one zstd frame, cut into records of a type that perf has retired but still skips. So the
 * same bytes can follow a file's last section or ride in a pipe. Its last record gives its whole size, and
 * it is found from its end.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "event/record.h"

/* These numbers are stored in recordings. A changed layout takes a new one. */
enum annex_kind {
    ANNEX_FEATURES = 1, /* a copy of the header's sections, just before the data */
    ANNEX_NAMES = 2,    /* at the very end */
    ANNEX_WINDOWS = 3,  /* first in the data of a recording that holds only latency windows */
};

void annex_encode(enum annex_kind kind, struct bytes contents, struct buffer *out);

/* Puts an annex together from its records. All zeros is ready for use. */
struct annex_reader {
    struct buffer packed;
};

bool annex_owns(const struct record *record);

/* Takes the next record. After the last one, sets *kind, which is otherwise 0, and fills `contents`. */
bool annex_take(struct annex_reader *reader, const struct record *record, uint32_t *kind,
                struct buffer *contents, struct error *err);

/* Reads the annex of a kind that ends at `end` in a file. If there is none, `contents` stays empty. */
bool annex_read_before(int fd, uint64_t end, enum annex_kind kind, struct buffer *contents,
                       struct error *err);
