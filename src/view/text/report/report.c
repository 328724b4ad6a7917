#include "view/text/report/report.h"

#include "base/text.h"
#include "base/thread.h"
#include "view/describe.h"
#include "view/short_command.h"
#include "view/text/wall_text.h"

#include <inttypes.h>
#include <stdatomic.h>

/* A long name in the middle of a row may push its own row out of line, but not every other. */
#define WIDEST_PADDING 80
#define NARROWEST_CUT_COLUMN 12
#define BRIEF_LINES_AROUND_TABLE 4

/* A mostly idle program runs a little in many places, which matter less than the callers of its waits. */
#define MIN_WALL_SHARE 0.005

/* So many rows have their trees drawn side by side, before any of them is written. */
#define ROWS_AT_A_TIME 256

#define ELLIPSIS "\xe2\x80\xa6"

struct report_line {
    const struct row *row;
    uint64_t first_weight, second_weight;
    const char *cells; /* each ends in NUL */
    size_t cells_size;
    uint64_t time;
};

struct table_text {
    const struct report *report;
    const struct event *event;
    struct counts shown, overall;
    bool of_waits; /* it is the brief table of wall time */
    VECTOR(struct report_line) lines;
    size_t visible;
    VECTOR(size_t) widths;
    struct arena arena;
};

static int compare_lines(const void *left, const void *right)
{
    const struct report_line *a = left, *b = right;
    int order = COMPARE(b->first_weight, a->first_weight);
    if (!order)
        order = COMPARE(b->second_weight, a->second_weight);
    if (!order)
        order = memcmp(a->cells, b->cells, MIN(a->cells_size, b->cells_size));
    return order ? order : COMPARE(b->row->self.samples, a->row->self.samples);
}

static int compare_times(const void *left, const void *right)
{
    const struct report_line *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : compare_lines(a, b);
}

/* The heaviest rows have been chosen by then, so that a spike is not cut off the end of a screen. */
static void order_by_time(struct table_text *table)
{
    const struct report *report = table->report;
    if (table->visible && (report->style.brief ? columns_start_with_time(report->columns)
                                               : report->columns->time_before_overhead))
        qsort(table->lines.items, table->visible, sizeof *table->lines.items, compare_times);
}

static double share(const struct table_text *table, struct counts counts)
{
    return counts_share(counts, table->overall);
}

/* Every wait passes through the same dozen functions of the kernel's, which would crowd out the program's. */
static bool is_clutter(const struct table_text *table, const struct row *row)
{
    const struct function *function = report_row_site(table->report->rows, row, PLACE_SAMPLED)->function;
    return table->of_waits && !row->self.samples && function && function->in_kernel;
}

static void gather_lines(struct table_text *table)
{
    const struct report *report = table->report;
    const struct report_rows *rows = report->rows;
    bool by_total = report->style.cumulative && !report->style.brief;
    AUTO_BUFFER struct buffer cells = {0};
    vector_each (row, &rows->all) {
        if (report_row_labels(rows, row)->event != table->event->index)
            continue;
        struct counts weight = by_total ? row->total : row->self;
        if (share(table, weight) < report->style.min_share ||
            (!report->style.cumulative && !row->self.samples) || is_clutter(table, row))
            continue;
        cells.size = 0;
        vector_each (column, &report->columns->list) {
            column_add_text(&cells, *column, rows, row);
            buffer_char(&cells, '\0');
        }
        if (table->of_waits && counts_share(weight, table->shown) < MIN_WALL_SHARE)
            weight.period = 0;
        /* Among equal totals, a caller stands above its callee. */
        vector_push(&table->lines,
                    (struct report_line){row, weight.period, by_total ? ~row->self.period : row->total.period,
                                         arena_copy(&table->arena, cells.data, cells.size), cells.size,
                                         report_row_labels(rows, row)->time});
    }
    vector_sort(&table->lines, compare_lines);
}

const struct row **report_order_rows(const struct report *report, const struct event *event, size_t *count)
{
    struct table_text table = {report, event, .overall = report->rows->overall.items[event->index]};
    gather_lines(&table);
    *count = table.visible = table.lines.count;
    order_by_time(&table);
    const struct row **rows = memory_zeroed(*count, sizeof(struct row *));
    for (size_t i = 0; i < *count; i++)
        rows[i] = table.lines.items[i].row;
    vector_free(&table.lines);
    arena_free(&table.arena);
    return rows;
}

/* The table of wall time would otherwise fill up with the callers of one wait, which have no self time. */
static size_t count_telling_lines(const struct table_text *table)
{
    size_t count = 0;
    while (count < table->lines.count && table->lines.items[count].first_weight)
        count++;
    return count ? count : table->lines.count;
}

static void measure_columns(struct table_text *table)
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

static size_t *widest_column(const struct table_text *table)
{
    size_t *widest = table->widths.items;
    /* The last column is usually the symbol, which deserves three times the room of another. */
    vector_each (width, &table->widths)
        if (*width / (width == vector_last(&table->widths) ? 3 : 1) > *widest)
            widest = width;
    return *widest > NARROWEST_CUT_COLUMN ? widest : vector_last(&table->widths);
}

static void fit_columns(struct table_text *table, size_t room)
{
    size_t needed = 0;
    vector_each (width, &table->widths) {
        *width = MIN(*width, room);
        needed += 2 + *width;
    }
    for (size_t *widest; needed > room && *(widest = widest_column(table)) > 4; needed--)
        --*widest;
}

/* Cuts from the middle: a C++ name starts with its namespace, and ends with the function itself. */
static size_t add_cut(struct buffer *out, const char *cell, size_t width)
{
    size_t spare = width / 2;
    buffer_add(out, cell, text_fit(cell, &spare));
    buffer_text(out, ELLIPSIS);
    size_t room = width - (width / 2 - spare) - 1, skipped = text_width(cell) - room;
    const char *tail = cell + text_fit(cell, &skipped);
    /* Half of a wide character cannot be left out. */
    if (skipped++)
        tail += text_fit(tail, &skipped);
    buffer_text(out, tail);
    return width - room + text_width(tail);
}

static void add_cell(struct buffer *out, const char *cell, size_t width, bool may_cut, bool last)
{
    size_t length = text_width(cell), padded = may_cut ? width : MIN(width, WIDEST_PADDING);
    buffer_text(out, "  ");
    if (length > width && may_cut)
        length = add_cut(out, cell, width);
    else
        buffer_text(out, cell);
    if (!last && length < padded)
        buffer_fill(out, ' ', padded - length);
}

/* With `cells` NULL, the headings. */
static void add_cells(struct buffer *out, const struct table_text *table, const char *cells, bool may_cut)
{
    for (size_t i = 0; i < table->widths.count; i++) {
        const struct column *column = table->report->columns->list.items[i];
        const char *cell = cells ? cells : column->heading;
        AUTO_BUFFER struct buffer shortened = {0};
        if (may_cut && column->details == PROFILE_CMDLINE && table->widths.items[i]) {
            short_command_add(&shortened, cell, table->widths.items[i]);
            cell = buffer_terminate(&shortened);
        }
        add_cell(out, cell, table->widths.items[i], may_cut, i + 1 == table->widths.count);
        if (cells)
            cells += strlen(cells) + 1;
    }
    buffer_char(out, '\n');
}

static bool counts_time(const struct table_text *table)
{
    return event_is_clock(&table->event->attr) && !(table->report->columns->details & PROFILE_BRANCHES);
}

static void add_brief_weight(struct buffer *out, const struct table_text *table, struct counts counts,
                             bool with_time)
{
    buffer_format(out, "%6.1f%%", 100 * share(table, counts));
    if (with_time) {
        AUTO_BUFFER struct buffer time = {0};
        describe_duration(&time, counts.period);
        buffer_format(out, " %7s", buffer_terminate(&time));
    }
}

static void add_wall_heading(struct buffer *out, const struct table_text *table, const char *prefix)
{
    wall_text_add_heading(out, &table->report->rows->profile->wall, table->event, table->shown.period,
                          prefix);
}

static void add_brief_title(struct buffer *out, const struct table_text *table)
{
    if (table->event->wall) {
        add_wall_heading(out, table, "");
        return;
    }
    text_add_printable(out, table->event->name);
    buffer_text(out, ": ");
    buffer_grouped(out, table->shown.samples);
    if (table->shown.samples != table->overall.samples) {
        buffer_text(out, " of ");
        buffer_grouped(out, table->overall.samples);
    }
    if (table->report->columns->details & PROFILE_BRANCHES)
        buffer_text(out, " branches");
    else
        buffer_text(out, table->overall.samples == 1 ? " sample" : " samples");
    if (counts_time(table)) {
        buffer_text(out, ", ");
        describe_duration(out, table->shown.period);
        buffer_text(out, " of CPU time");
    }
    buffer_char(out, '\n');
}

static bool has_chart(const struct table_text *table)
{
    return table->report->chart && !table->event->index;
}

static void add_brief_table(struct buffer *out, struct table_text *table, unsigned terminal_width)
{
    const struct report_style *style = &table->report->style;
    bool with_time = counts_time(table) && (!terminal_width || terminal_width >= 100);
    int weight_width = with_time ? 15 : 7;
    add_brief_title(out, table);
    if (has_chart(table))
        chart_add(out, table->report->chart, table->event, terminal_width);
    size_t start = out->size;
    buffer_format(out, "%*s", weight_width, "Self");
    if (style->cumulative)
        buffer_format(out, " %*s", weight_width, "Total");
    if (style->show_samples)
        buffer_format(out, " %9s", "Samples");
    if (terminal_width)
        fit_columns(table, terminal_width - MIN(out->size - start, terminal_width));
    add_cells(out, table, NULL, terminal_width);

    struct counts rest = table->shown;
    for (const struct report_line *line = table->lines.items; line < table->lines.items + table->visible;
         line++) {
        add_brief_weight(out, table, line->row->self, with_time);
        if (style->cumulative) {
            buffer_char(out, ' ');
            add_brief_weight(out, table, line->row->total, with_time);
        }
        if (style->show_samples)
            buffer_format(out, " %9" PRIu64, line->row->self.samples);
        add_cells(out, table, line->cells, terminal_width);
        rest.period -= line->row->self.period;
    }
    if (table->visible < table->lines.count) {
        add_brief_weight(out, table, rest, with_time);
        buffer_text(out, "  in ");
        buffer_grouped(out, table->lines.count - table->visible);
        buffer_text(out, " more rows; --stdio shows all\n");
    }
}

static void add_perf_heading(struct buffer *out, const struct table_text *table)
{
    const struct report_style *style = &table->report->style;
    buffer_format(out, "# Samples: %" PRIu64 " of event '", table->shown.samples);
    text_add_printable(out, table->event->name);
    buffer_format(out, "'\n# Event count (approx.): %" PRIu64 "\n#\n", table->shown.period);
    if (table->event->wall) {
        add_wall_heading(out, table, "# ");
        buffer_text(out, "#\n");
    }
    buffer_format(out, "# %s%s", style->cumulative ? "Children      Self" : "Overhead",
                  style->show_samples ? "       Samples" : "");
    add_cells(out, table, NULL, false);
    buffer_format(out, "# ........%s%s", style->cumulative ? "  ........" : "",
                  style->show_samples ? "  ............" : "");
    vector_each (width, &table->widths) {
        buffer_text(out, "  ");
        buffer_fill(out, '.', MIN(*width, WIDEST_PADDING));
    }
    buffer_text(out, "\n#\n");
}

struct line_drawing {
    const struct table_text *table;
    struct tree_text *trees; /* by job */
    size_t tree_count;
    struct buffer texts[ROWS_AT_A_TIME];
    size_t start, end;
    atomic_size_t next;
};

static void draw_trees(void *context, size_t job)
{
    struct line_drawing *drawing = context;
    for (size_t i; (i = drawing->next++) < drawing->end;) {
        const struct report_line *line = &drawing->table->lines.items[i];
        tree_text_add(&drawing->trees[job], &drawing->texts[i - drawing->start], line->row,
                      line->first_weight, drawing->table->overall.period, drawing->tree_count);
    }
}

static size_t count_trees(const struct report *report)
{
    size_t count = 0;
    vector_each (row, &report->rows->all) {
        struct counts counts = report->style.cumulative ? row->total : row->self;
        uint64_t total = report->rows->overall.items[report_row_labels(report->rows, row)->event].period;
        count += counts.samples && counts.period >= tree_text_min_weight(*report->trees, total);
    }
    return count;
}

static bool add_perf_table(struct buffer *out, const struct table_text *table, const struct output *output,
                           struct error *err)
{
    const struct report *report = table->report;
    unsigned jobs = report->trees ? report->rows->profile->jobs : 0;
    AUTO_FREE struct tree_text *trees = memory_zeroed(jobs, sizeof *trees);
    struct line_drawing drawing = {table, trees, jobs ? count_trees(report) : 0};
    for (unsigned job = 0; job < jobs; job++)
        tree_text_open(&trees[job], report->rows->profile, &report->rows->sampled, *report->trees);
    add_perf_heading(out, table);
    bool written = true;
    for (size_t i = 0; i < table->lines.count && written; i++) {
        if (jobs && i == drawing.end) {
            drawing.next = drawing.start = i;
            drawing.end = MIN(i + ROWS_AT_A_TIME, table->lines.count);
            thread_for_each(jobs, jobs, draw_trees, &drawing);
        }
        const struct report_line *line = &table->lines.items[i];
        if (report->style.cumulative)
            buffer_format(out, "%9.2f%%", 100 * share(table, line->row->total));
        buffer_format(out, "%9.2f%%", 100 * share(table, line->row->self));
        if (report->style.show_samples)
            buffer_format(out, "%14" PRIu64, line->row->self.samples);
        add_cells(out, table, line->cells, false);
        buffer_add_bytes(out, buffer_bytes(&drawing.texts[i % ROWS_AT_A_TIME]));
        buffer_free(&drawing.texts[i % ROWS_AT_A_TIME]);
        written = output_write_some(output, out, err);
    }
    for (size_t i = 0; i < ROWS_AT_A_TIME; i++)
        buffer_free(&drawing.texts[i]);
    for (unsigned job = 0; job < jobs; job++)
        tree_text_close(&trees[job]);
    return written;
}

static bool has_samples(const struct report_rows *rows, uint32_t event)
{
    return event < rows->overall.count && rows->overall.items[event].samples;
}

bool report_print(const struct report *report, const struct output *output, struct error *err)
{
    const struct report_rows *rows = report->rows;
    VECTOR(const struct event *) events = {0};
    vector_each (event, &report->events->all)
        if (has_samples(rows, (*event)->index))
            vector_push(&events, *event);
    size_t lines_each = report->style.max_rows / MAX(events.count, 1);
    size_t max_rows = report->style.max_rows
                          ? MAX(lines_each, BRIEF_LINES_AROUND_TABLE + 3) - BRIEF_LINES_AROUND_TABLE
                          : SIZE_MAX;

    AUTO_BUFFER struct buffer out = {0};
    if (!report->style.brief)
        buffer_format(&out, "# Total Lost Samples: %" PRIu64 "\n#\n", report->lost);
    bool fine = true;
    for (size_t i = 0; fine && i < events.count; i++) {
        uint32_t index = events.items[i]->index;
        struct table_text table = {report, events.items[i], rows->shown.items[index],
                                   rows->overall.items[index], report->style.brief && events.items[i]->wall};
        gather_lines(&table);
        size_t taken =
            MIN((size_t)(table.of_waits ? WALL_TEXT_MORE_LINES : 0) + has_chart(&table), max_rows - 1);
        table.visible = MIN(table.lines.count, max_rows - taken);
        if (table.of_waits && !report->style.is_shaped)
            table.visible = MIN(table.visible, count_telling_lines(&table));
        order_by_time(&table);
        measure_columns(&table);
        if (i)
            buffer_char(&out, '\n');
        if (report->style.brief)
            add_brief_table(&out, &table, output->columns);
        else
            fine = add_perf_table(&out, &table, output, err);
        vector_free(&table.lines);
        vector_free(&table.widths);
        arena_free(&table.arena);
    }
    vector_free(&events);
    return fine && output_write(output, &out, err);
}
