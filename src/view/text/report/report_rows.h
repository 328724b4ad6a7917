/* A profile grouped by the sort keys of a report: what each row is of, and its counts. */
#pragma once

#include "profile/rows.h"

enum site_field {
    SITE_OBJECT = 1 << 0,
    SITE_FUNCTION = 1 << 1,
    SITE_FILE = 1 << 2,
    SITE_LINE = 1 << 3,
};

/* A row can mention the places in its labels, and after them the code that it counts. */
#define PLACE_SAMPLED LABEL_PLACES
#define ROW_PLACES (LABEL_PLACES + 1)

/* Code, as the sort keys tell it apart. What they do not ask for is zero. It has no padding. */
struct site {
    const struct function *function;
    const char *object, *file;
    const char *line_fallback; /* "function+18", where there is no line */
    uint64_t line;
};

struct report_rows {
    struct profile *profile;
    struct table sites;
    struct table groups; /* of labels, whose places are sites and not locations */
    struct projection sampled;
    row_vector all;
    VECTOR(u32_vector) by_event;  /* indexes into `all` */
    counts_vector shown, overall; /* by event; the second includes what filters left out */
};

/* `fields` has the SITE_* of each place. `listed` is as for a grouping. */
void report_rows_open(struct report_rows *rows, struct profile *profile, const unsigned fields[ROW_PLACES],
                      enum row_listing listed);
void report_rows_close(struct report_rows *rows);

static inline const struct labels *report_row_labels(const struct report_rows *rows, const struct row *row)
{
    return table_key(&rows->groups, table_at(&rows->groups, row->group));
}

static inline const struct site *report_row_site(const struct report_rows *rows, const struct row *row,
                                                 unsigned place)
{
    uint32_t id = place == PLACE_SAMPLED ? row->site : report_row_labels(rows, row)->places[place];
    return table_key(&rows->sites, table_at(&rows->sites, id));
}
