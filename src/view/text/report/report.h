/* The text report: a table for each event, short for a terminal or whole in perf's layout. */
#pragma once

#include "base/output.h"
#include "view/text/report/chart.h"
#include "view/text/report/columns.h"
#include "view/text/report/tree_text.h"

struct report_style {
    bool brief; /* self and total time by self, for people; or else perf's --stdio layout */
    bool as_json;
    size_t max_rows; /* for all tables together, or 0 for no limit */
    bool cumulative; /* perf's --children */
    bool show_samples, show_period;
    bool is_shaped;   /* the user has said what the table should hold */
    double min_share; /* rows below it are left out */

    /* For perf's layout. */
    bool quiet;            /* it has no headings */
    bool hierarchy;        /* each key is a level */
    const char *separator; /* between columns, or NULL */
};

/* Events that share a table. The first leads: the trees are its own, and so is the weight of a row. */
struct report_group {
    const char *name; /* or NULL */
    VECTOR(const struct event *) events;
};

typedef VECTOR(struct report_group) report_group_vector;

struct report {
    const struct report_rows *rows;
    const struct columns *columns;
    const struct tree_style *trees; /* NULL for none; or else the rows list their samples */
    const struct events *events;
    uint64_t lost;
    struct report_style style;
    const struct chart *chart;  /* of the first event, or NULL */
    report_group_vector groups; /* for the text; one without samples is left out */
};

bool report_print(const struct report *report, const struct output *output, struct error *err);
