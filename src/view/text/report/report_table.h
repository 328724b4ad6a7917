/* One table of a report: its lines in order, with their cells, and the widths of its keys. */
#pragma once

#include "view/text/report/report.h"

/* A long name in the middle of a row may push its own row out of line, but not every other. */
#define WIDEST_PADDING 80

struct report_line {
    const struct row *row;   /* any of `rows` that has samples */
    const struct row **rows; /* by member of the group; one that has no such row has zeros */
    uint64_t first_weight, second_weight;
    const char *cells; /* of the keys; each ends in NUL */
    size_t cells_size;

    /* In a hierarchy. */
    uint32_t level;
    bool is_dead_end; /* all the lines under it were too light */
};

typedef VECTOR(struct report_line) report_line_vector;

struct report_table {
    const struct report *report;
    const struct report_group *group;
    const struct event *event;    /* its leader */
    struct counts shown, overall; /* of that */
    bool of_waits;                /* it is the brief table of wall time */
    report_line_vector lines;
    size_t visible;
    VECTOR(size_t) widths;
    struct arena arena;
};

/* All its lines are visible, the heaviest first. */
void report_table_open(struct report_table *table, const struct report *report,
                       const struct report_group *group);
void report_table_close(struct report_table *table);

/* Once `visible` is set: puts those lines in their final order, and measures them. */
void report_table_finish(struct report_table *table);

/* For qsort_r(), with the table. */
int report_table_compare_lines(const void *left, const void *right, void *table);

/* The counts of one event in `shown` or `overall`, which may end before it. */
static inline struct counts report_table_counts_of(const counts_vector *by_event, const struct event *event)
{
    return event->index < by_event->count ? by_event->items[event->index] : (struct counts){0};
}

static inline double report_table_share(const struct report_table *table, struct counts counts)
{
    return counts_share(counts, table->overall);
}

/* The cell of the key with that index. The one past the last is the end of the cells. */
static inline const char *report_table_cell(const struct report_line *line, size_t key)
{
    const char *cell = line->cells;
    while (key--)
        cell += strlen(cell) + 1;
    return cell;
}
