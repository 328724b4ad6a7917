#include "view/text/report/report_json.h"

#include "view/text/report/report_table.h"

void report_json_add_counts(struct json *json, const char *key, struct counts counts, struct counts overall)
{
    json_open(json, key, '{');
    json_unsigned(json, "samples", counts.samples);
    json_unsigned(json, "period", counts.period);
    json_fixed(json, "percent", overall.period ? 100 * (double)counts.period / (double)overall.period : 0, 4);
    json_close(json, '}');
}

static void add_row(struct json *json, const struct report *report, const struct row *row,
                    struct counts overall)
{
    const struct columns *columns = report->columns;
    json_open(json, NULL, '{');
    bool has_comm = false;
    vector_each (column, &columns->list) {
        column_add_json(json, *column, report->rows, row);
        has_comm |= (*column)->details == PROFILE_COMM;
    }
    /* A thread's column tells its names apart too. */
    if ((columns->details & PROFILE_COMM) && !has_comm)
        json_string(json, "comm", report_row_labels(report->rows, row)->comm);
    const struct function *function = report_row_site(report->rows, row, PLACE_SAMPLED)->function;
    if (function) {
        json_bool(json, "kernel", function->in_kernel);
        json_bool(json, "inlined", function->inlined);
    }
    report_json_add_counts(json, "self", row->self, overall);
    if (report->style.cumulative)
        report_json_add_counts(json, "total", row->total, overall);
    json_close(json, '}');
}

static bool add_event(struct json *json, const struct report *report, const struct event *event,
                      const struct output *output, struct error *err)
{
    struct counts overall = report->rows->overall.items[event->index],
                  shown = report->rows->shown.items[event->index];
    bool is_time = event_is_clock(&event->attr) && !(report->columns->details & PROFILE_BRANCHES);
    json_open(json, NULL, '{');
    json_string(json, "event", event->name);
    json_string(json, "unit", is_time ? "nanoseconds" : "count");
    if (event->weight)
        json_string(json, "weight", event->weight);
    json_bool(json, "wall", event->wall);
    json_unsigned(json, "samples", shown.samples);
    json_unsigned(json, "period", shown.period);
    report_json_add_counts(json, "unfiltered", overall, overall);
    json_open(json, "rows", '[');
    const struct report_group alone = {.events = {.items = &event, .count = 1}};
    CLEANUP(report_table_close) struct report_table table;
    report_table_open(&table, report, &alone);
    report_table_finish(&table);
    for (size_t i = 0; i < table.lines.count; i++) {
        buffer_text(&json->text, i ? ",\n" : "\n");
        json->after_value = false;
        add_row(json, report, table.lines.items[i].row, overall);
        if (!output_write_some(output, &json->text, err))
            return false;
    }
    json_close(json, ']');
    json_close(json, '}');
    return true;
}

bool report_json_print(const struct report *report, const struct output *output, struct error *err)
{
    const counts_vector *overall = &report->rows->overall;
    AUTO_JSON struct json json = {0};
    json_open(&json, NULL, '{');
    json_unsigned(&json, "lost", report->lost);
    json_open(&json, "events", '[');
    for (size_t i = 0; i < overall->count; i++)
        if (overall->items[i].samples && !add_event(&json, report, report->events->all.items[i], output, err))
            return false;
    json_close(&json, ']');
    json_close(&json, '}');
    json_end_line(&json);
    return output_write(output, &json.text, err);
}
