/*
 * Samples that the recorder synthesizes, for a program's own trace events. docs/format.md gives the payload.
 *
 * They are samples of a dummy event with raw data, so other tools pass them on and never take them for CPU
 * time. A new kind needs only a number here: readers skip kinds that they do not know.
 */
#pragma once

#include "event/sideband.h"

enum synthetic_kind {
    SYNTHETIC_BEGIN = 1, /* the value is the nanoseconds so far, if it repeats an earlier begin */
    SYNTHETIC_END, /* the value is the span's nanoseconds; or -1, with no name, if its begin was not seen */
    SYNTHETIC_MARK,
    SYNTHETIC_DATA,
    SYNTHETIC_NOTE, /* the name is its text */
    SYNTHETIC_LOST, /* the value counts the events; the thread's spans from `depth` inwards are unknown now */
    SYNTHETIC_WAIT, /* see event/wait.h */
    SYNTHETIC_KINDS
};

#define SYNTHETIC_DEEPEST UINT16_MAX

struct synthetic {
    enum synthetic_kind kind;
    uint16_t depth; /* how many spans are open around it */
    int64_t value;
    struct bytes name; /* without a NUL */
    struct bytes data;
};

static inline bool synthetic_is_carried_by(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY &&
           (attr->sample_type & PERF_SAMPLE_RAW);
}

static inline bool synthetic_changes_spans(const struct synthetic *event)
{
    return event->kind == SYNTHETIC_BEGIN || event->kind == SYNTHETIC_END || event->kind == SYNTHETIC_LOST;
}

/* Such as "ringside:begin". */
const char *synthetic_name(enum synthetic_kind kind);

/*
 * Appends a sample. The stamp's attr records the identifier, address, thread, time, CPU and raw data, and no
 * more. The name and the data must fit a record.
 */
void synthetic_encode(struct buffer *out, const struct synthetic *synthetic,
                      const struct sideband_stamp *stamp);

/* The same in two steps, for a sample with more fields between its CPU and its raw data. */
size_t synthetic_begin(struct buffer *out, const struct sample_identity *identity, uint64_t ip,
                       uint16_t misc);
void synthetic_end(struct buffer *out, size_t start, const struct synthetic *synthetic);

/* The result points into `raw`. Returns false if it is damaged, or of a later version or kind. */
bool synthetic_decode(struct bytes raw, struct synthetic *out);
