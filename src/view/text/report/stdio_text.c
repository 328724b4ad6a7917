#include "view/text/report/stdio_text.h"

#include "base/text.h"
#include "base/thread.h"
#include "view/text/report/hierarchy.h"
#include "view/text/wall_text.h"

#include <inttypes.h>
#include <stdatomic.h>

#define SHARE_WIDTH 8
#define COUNT_WIDTH 12
#define LEVEL_INDENT 3

/* So many rows have their trees drawn side by side, before any of them is written. */
#define ROWS_AT_A_TIME 256

struct layout {
    const struct report_table *table;
    const struct report *report;
    const char *separator; /* the user's, or NULL */
    const char *gap;       /* between two columns */
    u32_vector levels;     /* of a hierarchy */
    size_t indent;         /* by which its last level is further right than its first */
};

static size_t width_of_measure(const struct layout *layout, const struct column *column)
{
    bool is_share = column->measure == MEASURE_SELF || column->measure == MEASURE_TOTAL;
    return (is_share ? SHARE_WIDTH : COUNT_WIDTH) * layout->table->group->events.count;
}

static size_t width_of_key(const struct layout *layout, size_t key)
{
    return MIN(layout->table->widths.items[key], WIDEST_PADDING);
}

static void pad(struct buffer *out, size_t length, size_t width)
{
    buffer_fill(out, ' ', width - MIN(length, width));
}

static void add_title(struct buffer *out, const struct report_table *table)
{
    const struct report_group *group = table->group;
    struct counts shown = {0};
    vector_each (event, &group->events)
        counts_add(&shown, report_table_counts_of(&table->report->rows->shown, *event));
    buffer_format(out, "# Samples: %" PRIu64 " of event%s '", shown.samples,
                  group->events.count > 1 ? "s" : "");
    if (group->name) {
        text_add_printable(out, group->name);
        buffer_text(out, " { ");
    }
    vector_each (event, &group->events) {
        buffer_text(out, event == group->events.items ? "" : ", ");
        text_add_printable(out, (*event)->name);
    }
    buffer_format(out, "%s'\n# ", group->name ? " }" : "");
    if (table->event->weight) {
        buffer_text(out, "Sum of ");
        text_add_printable(out, table->event->weight);
    } else {
        buffer_text(out, "Event count (approx.)");
    }
    buffer_format(out, ": %" PRIu64 "\n#\n", shown.period);
    if (table->event->wall) {
        wall_text_add_heading(out, &table->report->rows->profile->wall, table->event, table->shown.period,
                              "# ");
        buffer_text(out, "#\n");
    }
}

static void add_heading_of_measure(struct buffer *out, const struct layout *layout,
                                   const struct column *column)
{
    const struct report *report = layout->report;
    bool is_beside_total =
        column->measure == MEASURE_SELF && report->style.cumulative && !report->columns->chosen_alone;
    buffer_format(out, "%*s", (int)width_of_measure(layout, column),
                  is_beside_total ? "Self" : column->heading);
}

static void add_headings(struct buffer *out, const struct layout *layout)
{
    const column_vector *shown = &layout->report->columns->shown;
    AUTO_BUFFER struct buffer dots = {0};
    for (size_t i = 0, key = 0; i < shown->count; i++) {
        const struct column *column = shown->items[i];
        size_t width = column->measure ? width_of_measure(layout, column) : width_of_key(layout, key++);
        buffer_text(out, i ? layout->gap : "# ");
        if (column->measure)
            add_heading_of_measure(out, layout, column);
        else
            text_add_printable(out, column->heading);
        if (!column->measure && i + 1 < shown->count)
            pad(out, strlen(column->heading), width);
        buffer_text(&dots, i ? layout->gap : "# ");
        buffer_fill(&dots, '.', width);
    }
    buffer_char(out, '\n');
    if (!layout->separator)
        buffer_format(out, "%s\n#\n", buffer_terminate(&dots));
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " ");
}

static void add_headings_of_levels(struct buffer *out, const struct layout *layout)
{
    const struct columns *columns = layout->report->columns;
    AUTO_BUFFER struct buffer dots = {0};
    buffer_format(out, "# %*s", (int)layout->indent, "");
    buffer_fill(&dots, '.', layout->indent);
    vector_each (column, &columns->shown) {
        if (!(*column)->measure)
            continue;
        add_heading_of_measure(out, layout, *column);
        buffer_text(out, layout->gap);
        if (dots.size > layout->indent)
            buffer_text(&dots, layout->separator ? layout->separator : "..");
        buffer_fill(&dots, '.', width_of_measure(layout, *column));
    }
    size_t start = out->size, widest = 0;
    for (size_t level = 0; level + 1 < layout->levels.count; level++) {
        size_t first = layout->levels.items[level], width = level * LEVEL_INDENT;
        buffer_text(out, level ? " / " : "");
        for (size_t key = first; key < layout->levels.items[level + 1]; key++) {
            buffer_text(out, key > first ? "+" : "");
            text_add_printable(out, skip_spaces(columns->list.items[key]->heading));
            width += (key > first) + width_of_key(layout, key);
        }
        widest = MAX(widest, width);
    }
    buffer_text(&dots, layout->gap);
    buffer_fill(&dots, '.', MAX(widest, out->size - start));
    buffer_format(out, "\n# %s\n#\n", buffer_terminate(&dots));
}

/* After a separator, perf sets numbers to the left. */
static void add_measure(struct buffer *out, const struct layout *layout, const struct column *column,
                        const struct report_line *line)
{
    const struct report_group *group = layout->table->group;
    int share_width = layout->separator ? 0 : SHARE_WIDTH - 2,
        count_width = layout->separator ? 0 : COUNT_WIDTH - 1;
    size_t start = out->size;
    for (size_t member = 0; member < group->events.count; member++) {
        const struct row *row = line->rows[member];
        struct counts overall =
            report_table_counts_of(&layout->report->rows->overall, group->events.items[member]);
        if (column->measure == MEASURE_SAMPLES || column->measure == MEASURE_PERIOD)
            buffer_format(out, " %*" PRIu64, count_width,
                          column->measure == MEASURE_SAMPLES ? row->self.samples : row->self.period);
        else if (column->measure == MEASURE_TOTAL && !layout->report->style.cumulative)
            buffer_format(out, "%*s", SHARE_WIDTH, "N/A");
        else
            buffer_format(
                out, " %*.2f%%", share_width,
                100 * counts_share(column->measure == MEASURE_SELF ? row->self : row->total, overall));
    }
    pad(out, out->size - start, width_of_measure(layout, column));
}

static void add_key(struct buffer *out, const struct layout *layout, const struct report_line *line,
                    size_t key, bool is_last)
{
    const char *cell = report_table_cell(line, key);
    bool is_to_right = !layout->levels.count && column_is_number(layout->report->columns->list.items[key],
                                                                 layout->report->rows, line->row);
    if (is_to_right)
        pad(out, text_width(cell), width_of_key(layout, key));
    size_t start = out->size;
    buffer_text(out, layout->levels.count ? skip_spaces(cell) : cell);
    if (layout->separator)
        text_replace_separator(out, start, layout->separator, '.');
    if (!is_to_right && !is_last)
        pad(out, text_width(cell), width_of_key(layout, key));
}

static void add_line(struct buffer *out, const struct layout *layout, const struct report_line *line)
{
    const column_vector *shown = &layout->report->columns->shown;
    for (size_t i = 0, key = 0; i < shown->count; i++) {
        if (i || !layout->separator)
            buffer_text(out, layout->gap);
        if (shown->items[i]->measure)
            add_measure(out, layout, shown->items[i], line);
        else
            add_key(out, layout, line, key++, i + 1 == shown->count);
    }
    buffer_char(out, '\n');
}

static void add_line_of_level(struct buffer *out, const struct layout *layout, const struct report_line *line)
{
    size_t measures_width = 0, indent = (size_t)line->level * LEVEL_INDENT;
    buffer_fill(out, ' ', indent);
    vector_each (column, &layout->report->columns->shown) {
        if (!(*column)->measure)
            continue;
        if (measures_width || !layout->separator)
            buffer_text(out, layout->gap);
        add_measure(out, layout, *column, line);
        measures_width += 2 + width_of_measure(layout, *column);
    }
    buffer_fill(out, ' ', layout->indent);
    for (size_t key = layout->levels.items[line->level], end = layout->levels.items[line->level + 1];
         key < end; key++) {
        buffer_text(out, layout->gap);
        add_key(out, layout, line, key, key + 1 == end);
    }
    buffer_char(out, '\n');
    if (!line->is_dead_end)
        return;
    buffer_fill(out, ' ',
                (layout->separator ? 0 : layout->indent + indent + LEVEL_INDENT) + measures_width + 2);
    buffer_format(out, "no entry >= %.2f%%\n", 100 * layout->report->style.min_share);
}

struct line_drawing {
    const struct report_table *table;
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
        tree_text_add(&drawing->trees[job], &drawing->texts[i - drawing->start], line->rows[0],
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

static bool add_lines(struct buffer *out, const struct layout *layout, const struct output *output,
                      struct error *err)
{
    const struct report_table *table = layout->table;
    const struct report *report = table->report;
    unsigned jobs = report->trees ? report->rows->profile->jobs : 0;
    AUTO_FREE struct tree_text *trees = memory_zeroed(jobs, sizeof *trees);
    struct line_drawing drawing = {table, trees, jobs ? count_trees(report) : 0};
    for (unsigned job = 0; job < jobs; job++)
        tree_text_open(&trees[job], report->rows->profile, &report->rows->sampled, *report->trees);
    bool written = true;
    for (size_t i = 0; i < table->lines.count && written; i++) {
        if (jobs && i == drawing.end) {
            drawing.next = drawing.start = i;
            drawing.end = MIN(i + ROWS_AT_A_TIME, table->lines.count);
            thread_for_each(jobs, jobs, draw_trees, &drawing);
        }
        (layout->levels.count ? add_line_of_level : add_line)(out, layout, &table->lines.items[i]);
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

bool stdio_text_add(struct buffer *out, struct report_table *table, const struct output *output,
                    struct error *err)
{
    const struct report_style *style = &table->report->style;
    struct layout layout = {table, table->report, style->separator,
                            style->separator ? style->separator : "  "};
    report_table_finish(table);
    if (style->hierarchy) {
        layout.levels = hierarchy_levels(table->report->columns);
        layout.indent = style->separator ? 0 : (layout.levels.count - 2) * LEVEL_INDENT;
        hierarchy_arrange(table, &layout.levels);
    }
    if (!style->quiet) {
        add_title(out, table);
        (style->hierarchy ? add_headings_of_levels : add_headings)(out, &layout);
    }
    bool written = add_lines(out, &layout, output, err);
    vector_free(&layout.levels);
    return written;
}
