#include "view/text/report/report_table.h"

#include "base/text.h"

/* A mostly idle program runs a little in many places, which matter less than the callers of its waits. */
#define MIN_WALL_SHARE 0.005

/* As in perf, the other members of a group break ties, except between totals. */
static int compare_measures(const struct report_table *table, enum measure measure,
                            const struct report_line *a, const struct report_line *b)
{
    if (measure == MEASURE_TOTAL)
        return table->report->style.cumulative ? COMPARE(b->rows[0]->total.period, a->rows[0]->total.period)
                                               : 0;
    int order = 0;
    for (size_t i = 0; !order && i < table->group->events.count; i++) {
        struct counts first = a->rows[i]->self, second = b->rows[i]->self;
        order = measure == MEASURE_SAMPLES ? COMPARE(second.samples, first.samples)
                                           : COMPARE(second.period, first.period);
    }
    return order;
}

static int compare_by(const struct report_table *table, const struct column *column,
                      const struct report_line *a, const struct report_line *b)
{
    if (column->measure)
        return compare_measures(table, column->measure, a, b);
    size_t key = 0;
    while (table->report->columns->list.items[key] != column)
        key++;
    return column_compare(column, table->report->rows, (const struct row *[]){a->row, b->row},
                          (const char *[]){report_table_cell(a, key), report_table_cell(b, key)});
}

int report_table_compare_lines(const void *left, const void *right, void *context)
{
    const struct report_table *table = context;
    const struct report_line *a = left, *b = right;
    const column_vector *by = &table->report->columns->order;
    int order = 0;
    for (size_t i = 0; !order && i < by->count; i++)
        order = compare_by(table, by->items[i], a, b);
    if (!order)
        order = COMPARE(b->first_weight, a->first_weight);
    if (!order)
        order = COMPARE(b->second_weight, a->second_weight);
    if (!order)
        order = memcmp(a->cells, b->cells, MIN(a->cells_size, b->cells_size));
    return order ? order : COMPARE(b->row->self.samples, a->row->self.samples);
}

static int compare_times(const void *left, const void *right, void *context)
{
    const struct report_table *table = context;
    const struct report_line *a = left, *b = right;
    int order = COMPARE(report_row_labels(table->report->rows, a->row)->time,
                        report_row_labels(table->report->rows, b->row)->time);
    return order ? order : report_table_compare_lines(a, b, context);
}

/* Every wait passes through the same dozen functions of the kernel's, which would crowd out the program's. */
static bool is_clutter(const struct report_table *table, const struct row *row)
{
    const struct function *function = report_row_site(table->report->rows, row, PLACE_SAMPLED)->function;
    return table->of_waits && !row->self.samples && function && function->in_kernel;
}

static struct report_line *add_line(struct report_table *table, const struct row *row)
{
    static const struct row no_row;
    size_t members = table->group->events.count;
    struct report_line line = {
        row, (const struct row **)arena_allocate(&table->arena, members * sizeof(struct row *))};
    for (size_t i = 0; i < members; i++)
        line.rows[i] = &no_row;
    vector_push(&table->lines, line);
    return vector_last(&table->lines);
}

/* Rows that differ only in their event share a line. `known` has its index. */
static struct report_line *find_line(struct report_table *table, struct table *known, const struct row *row)
{
    struct {
        struct labels labels;
        uint64_t site;
    } key = {*report_row_labels(table->report->rows, row), row->site};
    key.labels.event = 0;
    bool added;
    size_t index = table_index(table_intern(known, &key, sizeof key, &added));
    return added ? add_line(table, row) : &table->lines.items[index];
}

static void gather_rows(struct report_table *table)
{
    const struct report *report = table->report;
    size_t members = table->group->events.count;
    CLEANUP(table_free) struct table known = {0};
    for (size_t member = 0; member < members; member++) {
        uint32_t event = table->group->events.items[member]->index;
        if (event >= report->rows->by_event.count)
            continue;
        vector_each (index, &report->rows->by_event.items[event]) {
            const struct row *row = &report->rows->all.items[*index];
            if ((!report->style.cumulative && !row->self.samples) || is_clutter(table, row))
                continue;
            struct report_line *line = members > 1 ? find_line(table, &known, row) : add_line(table, row);
            line->rows[member] = row;
        }
    }
}

/* A hierarchy needs even the lightest lines, for the sums above them. */
static void weigh_and_spell_lines(struct report_table *table)
{
    const struct report *report = table->report;
    bool by_total = report->style.cumulative && !report->style.brief;
    AUTO_BUFFER struct buffer cells = {0};
    size_t kept = 0;
    vector_each (line, &table->lines) {
        const struct row *row = line->rows[0];
        struct counts weight = by_total ? row->total : row->self;
        if (report_table_share(table, weight) < report->style.min_share && !report->style.hierarchy)
            continue;
        cells.size = 0;
        vector_each (column, &report->columns->list) {
            column_add_text(&cells, *column, report->rows, line->row);
            buffer_char(&cells, '\0');
        }
        line->cells = cells.size ? arena_copy(&table->arena, cells.data, cells.size) : "";
        line->cells_size = cells.size;
        bool is_slight = table->of_waits && counts_share(weight, table->shown) < MIN_WALL_SHARE;
        line->first_weight = is_slight ? 0 : weight.period;
        /* Among equal totals, a caller stands above its callee. */
        line->second_weight = by_total ? ~row->self.period : row->total.period;
        table->lines.items[kept++] = *line;
    }
    table->visible = table->lines.count = kept;
}

void report_table_open(struct report_table *table, const struct report *report,
                       const struct report_group *group)
{
    const struct event *event = group->events.items[0];
    *table = (struct report_table){report,
                                   group,
                                   event,
                                   report_table_counts_of(&report->rows->shown, event),
                                   report_table_counts_of(&report->rows->overall, event),
                                   report->style.brief && !report->style.as_json && event->wall};
    gather_rows(table);
    weigh_and_spell_lines(table);
    if (table->lines.count)
        qsort_r(table->lines.items, table->lines.count, sizeof *table->lines.items,
                report_table_compare_lines, table);
}

void report_table_close(struct report_table *table)
{
    vector_free(&table->lines);
    vector_free(&table->widths);
    arena_free(&table->arena);
}

/* The heaviest rows have been chosen by then, so that a spike is not cut off the end of a screen. */
static void order_by_time(struct report_table *table)
{
    const struct report *report = table->report;
    if (table->visible && (report->style.brief ? columns_start_with_time(report->columns)
                                               : report->columns->time_before_overhead))
        qsort_r(table->lines.items, table->visible, sizeof *table->lines.items, compare_times, table);
}

static void measure_columns(struct report_table *table)
{
    vector_each (column, &table->report->columns->list)
        vector_push(&table->widths, strlen((*column)->heading));
    for (size_t i = 0; i < table->visible; i++) {
        const char *cell = table->lines.items[i].cells;
        vector_each (width, &table->widths) {
            *width = MAX(*width, text_width(cell));
            cell += strlen(cell) + 1;
        }
    }
}

void report_table_finish(struct report_table *table)
{
    order_by_time(table);
    measure_columns(table);
}
