/* The text report: a table for each event, short for a terminal or whole in perf's layout. */
#pragma once

#include "base/output.h"
#include "view/text/report/chart.h"
#include "view/text/report/columns.h"
#include "view/text/report/tree_text.h"

struct report_style {
    bool brief;      /* self and total time by self, for people; or else perf's --stdio layout */
    size_t max_rows; /* for all tables together, or 0 for no limit */
    bool cumulative; /* perf's --children */
    bool show_samples;
    bool is_shaped;   /* the user has said what the table should hold */
    double min_share; /* rows below it are left out */
};

struct report {
    const struct report_rows *rows;
    const struct columns *columns;
    const struct tree_style *trees; /* NULL for none; or else the rows list their samples */
    const struct events *events;
    uint64_t lost;
    struct report_style style;
    const struct chart *chart; /* of the first event, or NULL */
};

bool report_print(const struct report *report, const struct output *output, struct error *err);

/* An event's rows as the report would list them. The caller frees the array. */
const struct row **report_order_rows(const struct report *report, const struct event *event, size_t *count);
