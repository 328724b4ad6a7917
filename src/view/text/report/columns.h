/* The keys of `report --sort`: what each needs from the profile, and its cells as text and as JSON. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "event/event.h"
#include "view/text/report/report_rows.h"

struct column {
    const char *key, *heading;
    unsigned details; /* PROFILE_* */

    /* A cell is one of three things. A field of the site at a place: */
    unsigned place, field;
    /* a label, at this offset, which is a string if there is text for its absence, or else a number: */
    size_t label;
    const char *absent;
    /* or whatever this adds. With a label too, that is the cell in JSON. */
    void (*add_text)(struct buffer *out, const struct labels *labels);

    const char *tag; /* in place of all those, the value of this tag */

    uint64_t sample_bits;  /* what a recording must have for it, as PERF_SAMPLE_* */
    const char *record_by; /* and the flag that records that */
};

struct columns {
    VECTOR(const struct column *) list;
    unsigned details, fields[ROW_PLACES];
    string_vector tag_keys;
    struct arena arena;        /* of their columns */
    bool time_before_overhead; /* which is how perf is asked for rows in order of time */
};

static inline bool columns_start_with_time(const struct columns *columns)
{
    return columns->list.count && columns->list.items[0]->details == PROFILE_TIME;
}

void columns_free(struct columns *columns);

/* Appends the keys of a list with commas. One that is not known is taken for that of a tag. */
bool columns_parse(struct columns *columns, const char *keys, struct error *err);

/* Fails if no event has what one of the columns shows. */
bool columns_check(const struct columns *columns, const struct events *events, struct error *err);

/* Fails if a column is of a tag that no sample has. */
bool columns_check_tags(const struct columns *columns, const struct profile *profile, struct error *err);

/* It is safe to print. */
void column_add_text(struct buffer *out, const struct column *column, const struct report_rows *rows,
                     const struct row *row);

/* Names and numbers go in as they are, without the marks and padding of the text. */
void column_add_json(struct json *json, const struct column *column, const struct report_rows *rows,
                     const struct row *row);
