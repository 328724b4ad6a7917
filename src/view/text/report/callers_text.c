#include "view/text/report/callers_text.h"

#include "base/json.h"
#include "base/text.h"
#include "view/describe.h"
#include "view/short_name.h"
#include "view/text/report/report_json.h"

#include <inttypes.h>

#define LINES_AROUND_LISTS 11
#define MIN_LIST_LINES 3
#define WIDEST_OBJECT 24

struct callers_table {
    const struct callers_report *report;
    const struct event *event;
    struct callers callers;
    size_t max_rows, object_width;
    bool shortens;
};

static bool is_shown(const struct callers_report *report, const struct callers *callers,
                     const struct rank *rank)
{
    return counts_share(rank->total, callers->above.of_event) >= report->min_share;
}

static void add_amount(struct buffer *out, const struct callers_table *table, struct counts counts)
{
    if (event_is_clock(&table->event->attr)) {
        describe_duration(out, counts.period);
    } else if (table->event->weight) {
        buffer_grouped(out, counts.period);
        buffer_text(out, " of ");
        text_add_printable(out, table->event->weight);
    } else {
        buffer_grouped(out, counts.samples);
        buffer_text(out, counts.samples == 1 ? " sample" : " samples");
    }
}

static void add_name(struct buffer *out, const struct callers_table *table,
                     const struct rank_subject *subject)
{
    AUTO_BUFFER struct buffer name = {0};
    text_add_printable(&name, subject->name);
    if (table->shortens)
        short_name_add(out, buffer_terminate(&name));
    else
        buffer_add_bytes(out, buffer_bytes(&name));
    buffer_text(out, subject->inlined ? " (inlined)" : "");
}

static void add_row(struct buffer *out, const struct callers_table *table, const struct rank *rank)
{
    const struct callers *callers = &table->callers;
    AUTO_BUFFER struct buffer cell = {0};
    buffer_format(out, "%6.1f%% %6.1f%%", 100 * counts_share(rank->total, callers->own.total),
                  100 * counts_share(rank->total, callers->above.of_event));
    if (event_is_clock(&table->event->attr)) {
        describe_duration(&cell, rank->total.period);
        buffer_format(out, " %8s", buffer_terminate(&cell));
    }
    if (table->report->show_samples)
        buffer_format(out, " %9" PRIu64, rank->total.samples);
    cell.size = 0;
    text_add_printable(&cell, rank->subject.library);
    buffer_format(out, "  %s  ", buffer_terminate(&cell));
    buffer_fill(out, ' ',
                table->object_width - MIN(table->object_width, text_width(buffer_terminate(&cell))));
    buffer_text(out, rank->subject.in_kernel ? "[k] " : "[.] ");
    add_name(out, table, &rank->subject);
    buffer_char(out, '\n');
}

static void add_list(struct buffer *out, const struct callers_table *table, const struct ranking *list,
                     const char *title)
{
    if (!list->ranks.count) {
        buffer_format(out, "\n%s: none were seen\n", title);
        return;
    }
    buffer_format(out, "\n%s\n%7s %7s%s%s  %-*s  Symbol\n", title, "Of it", "Of all",
                  event_is_clock(&table->event->attr) ? "     Time" : "",
                  table->report->show_samples ? "   Samples" : "", (int)table->object_width, "Object");
    size_t shown = 0;
    while (shown < MIN(list->ranks.count, table->max_rows) &&
           is_shown(table->report, &table->callers, &list->ranks.items[shown]))
        add_row(out, table, &list->ranks.items[shown++]);
    if (shown < list->ranks.count) {
        buffer_text(out, "  and ");
        buffer_grouped(out, list->ranks.count - shown);
        buffer_text(out, shown == table->max_rows ? " smaller; --stdio shows all\n" : " smaller\n");
    }
}

static void add_table(struct buffer *out, struct callers_table *table)
{
    const struct callers *callers = &table->callers;
    const struct ranking *lists[] = {&callers->above, &callers->below};
    table->object_width = strlen("Object");
    for (size_t i = 0; i < countof(lists); i++)
        for (size_t row = 0; row < MIN(lists[i]->ranks.count, table->max_rows); row++)
            table->object_width =
                MAX(table->object_width,
                    MIN(text_width(lists[i]->ranks.items[row].subject.library), WIDEST_OBJECT));
    text_add_printable(out, table->event->wall ? "wall time" : table->event->name);
    buffer_text(out, ": ");
    add_name(out, table, &callers->own.subject);
    buffer_text(out, " in ");
    text_add_printable(out, callers->own.subject.library);
    buffer_format(out, "\nTotal %.1f%%, ", 100 * counts_share(callers->own.total, callers->above.of_event));
    add_amount(out, table, callers->own.total);
    buffer_format(out, "; self %.1f%%, ", 100 * counts_share(callers->own.self, callers->above.of_event));
    add_amount(out, table, callers->own.self);
    buffer_char(out, '\n');
    add_list(out, table, &callers->above, "Callers");
    add_list(out, table, &callers->below, "Callees");
}

bool callers_text_print(const struct callers_report *report, const struct output *output, struct error *err)
{
    AUTO_BUFFER struct buffer out = {0};
    struct callers_table table = {report, .max_rows = SIZE_MAX,
                                  .shortens = report->fits_terminal && output->columns};
    if (report->fits_terminal && output->lines)
        table.max_rows = MAX((output->lines - MIN(output->lines, LINES_AROUND_LISTS)) / 2, MIN_LIST_LINES);
    vector_each (event, &report->events->all) {
        if ((*event)->synthetic)
            continue;
        table.event = *event;
        callers_open(&table.callers, report->profile, report->function, (*event)->index);
        if (table.callers.own.total.samples) {
            buffer_text(&out, out.size ? "\n" : "");
            add_table(&out, &table);
        }
        callers_close(&table.callers);
    }
    return output_write(output, &out, err);
}

static void add_json_function(struct json *json, const struct callers *callers, const struct rank *rank)
{
    json_string(json, "symbol", rank->subject.name);
    json_string(json, "dso", rank->subject.library);
    json_bool(json, "kernel", rank->subject.in_kernel);
    json_bool(json, "inlined", rank->subject.inlined);
    report_json_add_counts(json, "total", rank->total, callers->above.of_event);
}

static void add_json_list(struct json *json, const struct callers_report *report,
                          const struct callers *callers, const char *key, const struct ranking *list)
{
    json_open(json, key, '[');
    vector_each (rank, &list->ranks) {
        if (!is_shown(report, callers, rank))
            continue;
        json_open(json, NULL, '{');
        add_json_function(json, callers, rank);
        json_close(json, '}');
    }
    json_close(json, ']');
}

bool callers_json_print(const struct callers_report *report, const struct output *output, struct error *err)
{
    AUTO_JSON struct json json = {0};
    json_open(&json, NULL, '{');
    json_open(&json, "events", '[');
    vector_each (event, &report->events->all) {
        CLEANUP(callers_close) struct callers callers;
        callers_open(&callers, report->profile, report->function, (*event)->index);
        if (!callers.own.total.samples)
            continue;
        json_open(&json, NULL, '{');
        json_string(&json, "event", (*event)->name);
        json_string(&json, "unit", event_is_clock(&(*event)->attr) ? "nanoseconds" : "count");
        add_json_function(&json, &callers, &callers.own);
        report_json_add_counts(&json, "self", callers.own.self, callers.above.of_event);
        add_json_list(&json, report, &callers, "callers", &callers.above);
        add_json_list(&json, report, &callers, "callees", &callers.below);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
    json_end_line(&json);
    return output_write(output, &json.text, err);
}
