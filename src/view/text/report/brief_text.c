#include "view/text/report/brief_text.h"

#include "base/text.h"
#include "view/describe.h"
#include "view/short_command.h"
#include "view/text/wall_text.h"

#include <inttypes.h>

#define NARROWEST_CUT_COLUMN 12
#define LINES_AROUND_TABLE 4
#define MIN_ROWS 3
#define SHARE_WIDTH 7
#define DURATION_WIDTH 7

#define ELLIPSIS "\xe2\x80\xa6"

/* The table of wall time would otherwise fill up with the callers of one wait, which have no self time. */
static size_t count_telling_lines(const struct report_table *table)
{
    size_t count = 0;
    while (count < table->lines.count && table->lines.items[count].first_weight)
        count++;
    return count ? count : table->lines.count;
}

static size_t *widest_column(const struct report_table *table)
{
    size_t *widest = table->widths.items;
    /* The last column is usually the symbol, which deserves three times the room of another. */
    vector_each (width, &table->widths)
        if (*width / (width == vector_last(&table->widths) ? 3 : 1) > *widest)
            widest = width;
    return *widest > NARROWEST_CUT_COLUMN ? widest : vector_last(&table->widths);
}

static void fit_columns(struct report_table *table, size_t room)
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

/* With `line` NULL, the headings. */
static void add_cells(struct buffer *out, const struct report_table *table, const struct report_line *line,
                      bool may_cut)
{
    for (size_t i = 0; i < table->widths.count; i++) {
        const struct column *column = table->report->columns->list.items[i];
        const char *cell = line ? report_table_cell(line, i) : column->heading;
        size_t width = table->widths.items[i];
        AUTO_BUFFER struct buffer shortened = {0};
        if (may_cut && column->details == PROFILE_CMDLINE && width) {
            short_command_add(&shortened, cell, width);
            cell = buffer_terminate(&shortened);
        }
        size_t length = text_width(cell), padded = may_cut ? width : MIN(width, WIDEST_PADDING);
        buffer_text(out, "  ");
        if (line && length < padded && column_is_number(column, table->report->rows, line->row)) {
            buffer_fill(out, ' ', padded - length);
            length = padded;
        }
        if (length > width && may_cut)
            length = add_cut(out, cell, width);
        else
            buffer_text(out, cell);
        if (i + 1 < table->widths.count && length < padded)
            buffer_fill(out, ' ', padded - length);
    }
    buffer_char(out, '\n');
}

static bool counts_time(const struct report_table *table)
{
    return event_is_clock(&table->event->attr) && !(table->report->columns->details & PROFILE_BRANCHES);
}

/* Of the time or the sum beside each share; 0 if there is none. */
static int measure_amounts(const struct report_table *table, unsigned terminal_width)
{
    if (!table->event->weight)
        return counts_time(table) && (!terminal_width || terminal_width >= 100) ? DURATION_WIDTH : 0;
    AUTO_BUFFER struct buffer largest = {0};
    buffer_grouped(&largest, table->shown.period);
    return (int)largest.size;
}

static void add_weight(struct buffer *out, const struct report_table *table, struct counts counts,
                       int amount_width)
{
    buffer_format(out, "%6.1f%%", 100 * report_table_share(table, counts));
    if (!amount_width)
        return;
    AUTO_BUFFER struct buffer amount = {0};
    (table->event->weight ? buffer_grouped : describe_duration)(&amount, counts.period);
    buffer_format(out, " %*s", amount_width, buffer_terminate(&amount));
}

static void add_title(struct buffer *out, const struct report_table *table)
{
    if (table->event->wall) {
        wall_text_add_heading(out, &table->report->rows->profile->wall, table->event, table->shown.period,
                              "");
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
    } else if (table->event->weight) {
        buffer_text(out, ", whose ");
        text_add_printable(out, table->event->weight);
        buffer_text(out, " adds up to ");
        buffer_grouped(out, table->shown.period);
    }
    buffer_char(out, '\n');
}

static bool has_chart(const struct report_table *table)
{
    return table->report->chart && !table->event->index;
}

static void add_table(struct buffer *out, struct report_table *table, unsigned terminal_width)
{
    const struct report_style *style = &table->report->style;
    int amount_width = measure_amounts(table, terminal_width);
    int weight_width = SHARE_WIDTH + (amount_width ? 1 + amount_width : 0);
    add_title(out, table);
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
        add_weight(out, table, line->row->self, amount_width);
        if (style->cumulative) {
            buffer_char(out, ' ');
            add_weight(out, table, line->row->total, amount_width);
        }
        if (style->show_samples)
            buffer_format(out, " %9" PRIu64, line->row->self.samples);
        add_cells(out, table, line, terminal_width);
        rest.period -= line->row->self.period;
    }
    if (table->visible < table->lines.count) {
        add_weight(out, table, rest, amount_width);
        buffer_text(out, "  in ");
        buffer_grouped(out, table->lines.count - table->visible);
        buffer_text(out, " more rows; --stdio shows all\n");
    }
}

void brief_text_add(struct buffer *out, struct report_table *table, size_t max_lines, unsigned terminal_width)
{
    size_t max_rows =
        max_lines ? MAX(max_lines, LINES_AROUND_TABLE + MIN_ROWS) - LINES_AROUND_TABLE : SIZE_MAX;
    size_t taken = MIN((size_t)(table->of_waits ? WALL_TEXT_MORE_LINES : 0) + has_chart(table), max_rows - 1);
    table->visible = MIN(table->lines.count, max_rows - taken);
    if (table->of_waits && !table->report->style.is_shaped)
        table->visible = MIN(table->visible, count_telling_lines(table));
    report_table_finish(table);
    add_table(out, table, terminal_width);
}
