/* A profile summed into the rows of a report: for each context and site, its self and total counts. */
#pragma once

#include "profile/sites.h"

/* Which fields of a site tell rows apart, for each place that a row can mention. */
struct row_fields {
    unsigned place, from, to, data;
};

struct row_key {
    uint32_t context, site;
};

struct row {
    struct row_key key;
    struct counts self;
    struct counts total; /* of the samples that have it anywhere in their stack, once each */
    size_t last_stack;
};

struct rows {
    const struct profile *profile;
    const struct slots *slots;
    struct sites places, from, to, data;
    struct table contexts;        /* in these, `from`, `to` and `data` are sites and not frames */
    uint32_t **context_of_shard;  /* from a shard's own numbering to the one here */
    struct table all;             /* of struct row */
    u32_vector *of_event;         /* for each event in `shown`, its rows */
    counts_vector shown, overall; /* by event; the second includes what filters left out */
};

void rows_open(struct rows *rows, const struct profile *profile, const struct slots *slots,
               struct row_fields fields);
void rows_close(struct rows *rows);

static inline const struct context *rows_context(const struct rows *rows, const struct row *row)
{
    return table_key(&rows->contexts, table_at(&rows->contexts, row->key.context));
}
