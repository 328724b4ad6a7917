/* The columns of `report --sort` and -F: what each needs from the profile, and its cells as text and as JSON.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "event/event.h"
#include "profile/event_fields.h"
#include "view/text/report/report_rows.h"

enum measure {
    MEASURE_NONE, /* the column is a key, which tells rows apart */
    MEASURE_SELF,
    MEASURE_TOTAL,
    MEASURE_SAMPLES,
    MEASURE_PERIOD
};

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

    enum measure measure;
};

typedef VECTOR(const struct column *) column_vector;

/* As in perf, the start of a key will do. Returns NULL if there is none. */
const struct column *column_named(const char *key);
const struct column *column_of_measure(enum measure measure);
bool column_refuse_key(const char *key, struct error *err);

/* All zeros has none. */
struct columns {
    column_vector sorted, chosen; /* as --sort and -F give them */
    bool chosen_alone;            /* the latter take the place of the usual columns */
    uint64_t joined; /* a bit for each key that shares a level of the hierarchy with the one before */
    unsigned details, fields[ROW_PLACES];
    string_vector tag_keys;
    bool time_before_overhead; /* which is how perf is asked for rows in order of time */

    struct field_names field_names;
    column_vector made; /* for fields and tags */
    struct arena arena; /* of those */

    /* From columns_arrange() on. */
    column_vector shown; /* from left to right */
    column_vector list;  /* the keys among those */
    column_vector order; /* what rows are sorted by, before their weight */
};

/* The first key of --sort, or NULL. */
const struct column *columns_first_key(const struct columns *columns);

static inline bool columns_start_with_time(const struct columns *columns)
{
    const struct column *first = columns_first_key(columns);
    return first && first->details == PROFILE_TIME;
}

/*
 * These append to what --sort and -F have given. A key that is not known is taken for that of a tag. Keys
 * between braces share a level.
 */
bool columns_parse(struct columns *columns, const char *keys, struct error *err);
bool columns_choose(struct columns *columns, const char *keys, struct error *err);

/* `measures` has a bit for each to show, unless -F has chosen. */
void columns_arrange(struct columns *columns, unsigned measures, bool of_groups);
void columns_free(struct columns *columns);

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

/* Whether its cell is a field's number, which is set to the right. */
bool column_is_number(const struct column *column, const struct report_rows *rows, const struct row *row);

/* Orders two rows by a key, given their cells. */
int column_compare(const struct column *column, const struct report_rows *rows,
                   const struct row *const pair[2], const char *const cells[2]);
