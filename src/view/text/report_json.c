#include "view/text/report_json.h"

#include "base/json.h"
#include "base/text.h"

static void add_site(struct json *json, const char *key, unsigned fields, const struct site *site)
{
    if (fields == SITE_OBJECT) {
        json_string(json, key, site->object);
    } else if (fields == SITE_FILE) {
        json_string(json, key, site->file);
    } else {
        AUTO_FREE char *made =
            fields == SITE_FUNCTION
                ? site->function ? NULL : memory_format("0x%016llx", (unsigned long long)site->address)
            : site->line_fallback ? NULL
                                  : memory_format("%s:%u", site->file, site->line);
        json_string(json, key, made ? made : fields == SITE_FUNCTION ? site->function : site->line_fallback);
    }
}

/* Names and numbers go in as they are, without the marks and padding of the text report. */
static bool add_from_context(struct json *json, const struct column *column, const struct context *context)
{
    const struct {
        unsigned detail;
        int32_t value;
    } numbers[] = {{PROFILE_TID, context->tid}, {PROFILE_PID, context->pid}, {PROFILE_CPU, context->cpu}};
    const struct {
        unsigned detail;
        const char *value;
    } names[] = {{PROFILE_COMM, context->comm},
                 {PROFILE_SPAN, context->span},
                 {PROFILE_WAKER, context->waker},
                 {PROFILE_HOST, context->host},
                 {PROFILE_FILE, context->file}};
    for (size_t i = 0; i < countof(numbers); i++) {
        if (column->details & numbers[i].detail) {
            json_signed(json, column->key, numbers[i].value);
            return true;
        }
    }
    for (size_t i = 0; i < countof(names); i++) {
        if (column->details == names[i].detail) {
            json_string(json, column->key, names[i].value);
            return true;
        }
    }
    return false;
}

static void add_cell(struct json *json, const struct column *column, const struct rows *rows,
                     const struct row *row)
{
    const struct context *context = rows_context(rows, row);
    const struct row_fields *fields = &column->fields;
    if (fields->place) {
        add_site(json, column->key, fields->place, sites_at(&rows->places, row->key.site));
    } else if (fields->from) {
        add_site(json, column->key, fields->from, sites_at(&rows->from, context->from));
    } else if (fields->to) {
        add_site(json, column->key, fields->to, sites_at(&rows->to, context->to));
    } else if (fields->data) {
        add_site(json, column->key, fields->data, sites_at(&rows->data, context->data));
    } else if (!add_from_context(json, column, context)) {
        AUTO_BUFFER struct buffer text = {0};
        column->add_cell(&text, rows, row);
        json_string(json, column->key, buffer_terminate(&text));
    }
}

static void add_counts(struct json *json, const char *key, struct counts counts, struct counts overall)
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
        add_cell(json, *column, report->rows, row);
        has_comm |= (*column)->details == PROFILE_COMM;
    }
    /* A thread's column tells its names apart too. */
    if ((columns->details & PROFILE_COMM) && !has_comm)
        json_string(json, "comm", rows_context(report->rows, row)->comm);
    if (columns->fields.place & SITE_FUNCTION) {
        const struct site *site = sites_at(&report->rows->places, row->key.site);
        json_bool(json, "kernel", site->in_kernel);
        json_bool(json, "inlined", site->inlined);
    }
    add_counts(json, "self", row->self, overall);
    if (report->style.cumulative)
        add_counts(json, "total", row->total, overall);
    json_close(json, '}');
}

static bool add_event(struct json *json, const struct report *report, const struct event *event,
                      const struct output *output, struct error *err)
{
    const struct rows *rows = report->rows;
    struct counts overall = rows->overall.items[event->index], shown = event->index < rows->shown.count
                                                                           ? rows->shown.items[event->index]
                                                                           : (struct counts){0};
    bool is_time = event_is_clock(&event->attr) && !(report->columns->details & PROFILE_BRANCHES);
    json_open(json, NULL, '{');
    json_string(json, "event", event->name);
    json_string(json, "unit", is_time ? "nanoseconds" : "count");
    json_bool(json, "wall", event->wall);
    json_unsigned(json, "samples", shown.samples);
    json_unsigned(json, "period", shown.period);
    add_counts(json, "unfiltered", overall, overall);
    json_open(json, "rows", '[');
    size_t count;
    AUTO_FREE const struct row **ordered = report_order_rows(report, event, &count);
    for (size_t i = 0; i < count; i++) {
        buffer_text(&json->text, i ? ",\n" : "\n");
        json->after_value = false;
        add_row(json, report, ordered[i], overall);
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
