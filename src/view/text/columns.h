/* The keys of `report --sort`: what each needs from the profile, and the text of its cells. */
#pragma once

#include "profile/rows.h"

struct column {
    const char *key, *heading;
    unsigned details; /* PROFILE_* */
    struct row_fields fields;
    uint64_t sample_bits;  /* what a recording must have for it, as PERF_SAMPLE_* */
    const char *record_by; /* and the flag that records that */
    void (*add_cell)(struct buffer *out, const struct rows *rows, const struct row *row);
};

struct columns {
    VECTOR(const struct column *) list;
    unsigned details;
    struct row_fields fields;
};

/* Appends the keys of a list with commas. */
bool columns_parse(struct columns *columns, const char *keys, struct error *err);

/* Fails if no event has what one of the columns shows. */
bool columns_check(const struct columns *columns, const struct events *events, struct error *err);

static inline bool columns_need_sources(const struct columns *columns)
{
    return columns->fields.place & (SITE_FILE | SITE_LINE);
}
