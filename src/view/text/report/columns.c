#include "view/text/report/columns.h"

#include "base/tags.h"
#include "base/text.h"
#include "view/describe.h"

#include <inttypes.h>

static void add_thread(struct buffer *out, const struct labels *labels)
{
    buffer_format(out, "%7d:", labels->tid);
    text_add_printable(out, labels->comm ? labels->comm : "[unknown]");
}

static void add_process(struct buffer *out, const struct labels *labels)
{
    buffer_format(out, "%7d", labels->pid);
}

static void add_cpu(struct buffer *out, const struct labels *labels)
{
    buffer_format(out, "%.3d", labels->cpu);
}

static void add_state(struct buffer *out, const struct labels *labels)
{
    buffer_text(out, wait_state_name(labels->state));
}

static void add_prediction(struct buffer *out, const struct labels *labels)
{
    static const char *const words[] = {
        [PREDICTION_UNKNOWN] = "N/A", [PREDICTION_RIGHT] = "N", [PREDICTION_WRONG] = "Y"};
    buffer_text(out, words[labels->prediction]);
}

static void add_memory_level(struct buffer *out, const struct labels *labels)
{
    describe_memory_level(out, labels->data_source);
}

static void add_time(struct buffer *out, const struct labels *labels)
{
    uint64_t nanoseconds = labels->time % NS_PER_SECOND;
    if (nanoseconds % 1000)
        buffer_format(out, "%" PRIu64 ".%09" PRIu64, labels->time / NS_PER_SECOND, nanoseconds);
    else
        buffer_format(out, "%" PRIu64 ".%06" PRIu64, labels->time / NS_PER_SECOND, nanoseconds / 1000);
}

#define LABEL(name) .label = offsetof(struct labels, name)
#define NEEDS(bit, flag) .sample_bits = PERF_SAMPLE_##bit, .record_by = (flag)

/* As in perf, "pid" tells threads apart, and "tgid" processes. */
static const struct column known[] = {
    {"comm", "Command", PROFILE_COMM, LABEL(comm), "[unknown]"},
    {"pid", "    Pid:Command", PROFILE_TID | PROFILE_COMM, LABEL(tid), .add_text = add_thread},
    {"tid", "    Tid:Command", PROFILE_TID | PROFILE_COMM, LABEL(tid), .add_text = add_thread},
    {"tgid", "   Tgid", PROFILE_PID, LABEL(pid), .add_text = add_process},
    {"cpu", "CPU", PROFILE_CPU, LABEL(cpu), .add_text = add_cpu, NEEDS(CPU, "--sample-cpu")},
    {"dso", "Shared Object", 0, PLACE_SAMPLED, SITE_OBJECT},
    {"symbol", "Symbol", 0, PLACE_SAMPLED, SITE_FUNCTION},
    {"srcline", "Source:Line", PROFILE_LINES, PLACE_SAMPLED, SITE_LINE},
    {"srcfile", "Source File", PROFILE_LINES, PLACE_SAMPLED, SITE_FILE},
    {"span", "Span", PROFILE_SPAN, LABEL(span), "[no span]"},
    {"state", "State", PROFILE_STATE, .add_text = add_state},
    {"waker", "Waker", PROFILE_WAKER, LABEL(waker), "[none]"},
    {"host", "Host", PROFILE_HOST, LABEL(host), "[unknown]"},
    {"file", "File", PROFILE_FILE, LABEL(file), "[unknown]"},
    {"dso_from", "Source Shared Object", PROFILE_BRANCHES, LABEL_FROM, SITE_OBJECT,
     NEEDS(BRANCH_STACK, "-b")},
    {"dso_to", "Target Shared Object", PROFILE_BRANCHES, LABEL_TO, SITE_OBJECT, NEEDS(BRANCH_STACK, "-b")},
    {"symbol_from", "Source Symbol", PROFILE_BRANCHES, LABEL_FROM, SITE_FUNCTION, NEEDS(BRANCH_STACK, "-b")},
    {"symbol_to", "Target Symbol", PROFILE_BRANCHES, LABEL_TO, SITE_FUNCTION, NEEDS(BRANCH_STACK, "-b")},
    {"mispredict", "Branch Mispredicted", PROFILE_BRANCHES | PROFILE_PREDICTION, .add_text = add_prediction,
     NEEDS(BRANCH_STACK, "-b")},
    {"mem", "Memory access", PROFILE_DATA_SOURCE, .add_text = add_memory_level, NEEDS(DATA_SRC, "-d")},
    {"symbol_daddr", "Data Symbol", PROFILE_DATA_ADDRESS, LABEL_DATA, SITE_FUNCTION, NEEDS(ADDR, "-d")},
    {"dso_daddr", "Data Object", PROFILE_DATA_ADDRESS, LABEL_DATA, SITE_OBJECT, NEEDS(ADDR, "-d")},
    {"time", "Time", PROFILE_TIME, .add_text = add_time, NEEDS(TIME, "-T")},
    {"cmdline", "Command Line", PROFILE_CMDLINE, LABEL(cmdline), "[unknown]"},
    {"cgroup", "Cgroup", PROFILE_TAGS, .absent = "[unknown]", .tag = TAG_CGROUP},
    {"container", "Container", PROFILE_TAGS, .absent = "[none]", .tag = TAG_CONTAINER},
};

/* In the order of enum measure. */
static const struct column measures[] = {
    {"overhead", "Overhead", .measure = MEASURE_SELF},
    {"overhead_children", "Children", .measure = MEASURE_TOTAL},
    {"sample", "Samples", .measure = MEASURE_SAMPLES},
    {"period", "Period", .measure = MEASURE_PERIOD},
};

static const void *label_of(const struct column *column, const struct labels *labels)
{
    return (const char *)labels + column->label;
}

static const char *text_of(const struct column *column, const struct labels *labels)
{
    return *(const char *const *)label_of(column, labels);
}

static void add_site(struct buffer *out, unsigned field, const struct site *site)
{
    if (field == SITE_FUNCTION) {
        buffer_text(out, site->function->in_kernel ? "[k] " : "[.] ");
        describe_function(out, site->function);
    } else if (field == SITE_OBJECT) {
        text_add_printable(out, site->object);
    } else if (site->file) {
        text_add_printable(out, text_base_name(site->file));
        if (field == SITE_LINE)
            buffer_format(out, ":%" PRIu64, site->line);
    } else {
        text_add_printable(out, field == SITE_LINE ? site->line_fallback : "[unknown]");
    }
}

void column_add_text(struct buffer *out, const struct column *column, const struct report_rows *rows,
                     const struct row *row)
{
    const struct labels *labels = report_row_labels(rows, row);
    if (column->field) {
        add_site(out, column->field, report_row_site(rows, row, column->place));
    } else if (column->tag) {
        struct bytes value = tags_find(labels->tags, column->tag);
        buffer_add_bytes(out, value.size ? value : bytes_of(column->absent, strlen(column->absent)));
    } else if (column->add_text) {
        column->add_text(out, labels);
    } else {
        const char *text = text_of(column, labels);
        bool has_kind = column->details == PROFILE_FIELDS;
        text_add_printable(out, text ? text + has_kind : column->absent);
    }
}

/* The result may be in `scratch`, or NULL. */
static const char *site_as_json(struct buffer *scratch, unsigned field, const struct site *site)
{
    if (field == SITE_OBJECT || field == SITE_FILE)
        return field == SITE_OBJECT ? site->object : site->file;
    const char *name = field == SITE_LINE ? site->line_fallback : site->function->name;
    if (name)
        return name;
    if (field == SITE_LINE)
        buffer_format(scratch, "%s:%" PRIu64, site->file, site->line);
    else
        buffer_format(scratch, "0x%016" PRIx64, site->function->address);
    return buffer_terminate(scratch);
}

static void add_field_as_json(struct json *json, const char *key, const char *label)
{
    uint64_t number;
    int64_t negative;
    if (label && *label == FIELD_IS_NUMBER && text_to_unsigned(label + 1, &number))
        json_unsigned(json, key, number);
    else if (label && *label == FIELD_IS_NEGATIVE && text_to_signed(label + 1, &negative))
        json_signed(json, key, negative);
    else
        json_string(json, key, label ? label + 1 : NULL);
}

void column_add_json(struct json *json, const struct column *column, const struct report_rows *rows,
                     const struct row *row)
{
    const struct labels *labels = report_row_labels(rows, row);
    AUTO_BUFFER struct buffer text = {0};
    if (column->field) {
        json_string(json, column->key,
                    site_as_json(&text, column->field, report_row_site(rows, row, column->place)));
    } else if (column->tag) {
        buffer_add_bytes(&text, tags_find(labels->tags, column->tag));
        json_string(json, column->key, text.size ? buffer_terminate(&text) : NULL);
    } else if (column->details == PROFILE_TIME) {
        json_unsigned(json, column->key, labels->time);
    } else if (column->details == PROFILE_FIELDS) {
        add_field_as_json(json, column->key, text_of(column, labels));
    } else if (column->absent) {
        json_string(json, column->key, text_of(column, labels));
    } else if (column->label) {
        json_signed(json, column->key, *(const int32_t *)label_of(column, labels));
    } else {
        column->add_text(&text, labels);
        json_string(json, column->key, buffer_terminate(&text));
    }
}

bool column_is_number(const struct column *column, const struct report_rows *rows, const struct row *row)
{
    const char *label =
        column->details == PROFILE_FIELDS ? text_of(column, report_row_labels(rows, row)) : NULL;
    return label && *label != FIELD_IS_TEXT;
}

int column_compare(const struct column *column, const struct report_rows *rows,
                   const struct row *const pair[2], const char *const cells[2])
{
    const struct labels *a = report_row_labels(rows, pair[0]), *b = report_row_labels(rows, pair[1]);
    int order = 0;
    if (column->details == PROFILE_FIELDS)
        order = event_fields_compare_labels(text_of(column, a), text_of(column, b));
    else if (column->details == PROFILE_TIME)
        order = COMPARE(a->time, b->time);
    else if (column->field == SITE_FUNCTION)
        order = text_compare(report_row_site(rows, pair[0], column->place)->function->name,
                             report_row_site(rows, pair[1], column->place)->function->name);
    return order ? order : strcmp(cells[0], cells[1]);
}

bool column_refuse_key(const char *key, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < countof(known); i++)
        buffer_format(&list, "%s, ", known[i].key);
    for (size_t i = 0; i < countof(measures); i++)
        buffer_format(&list, "%s, ", measures[i].key);
    (void)error_set(err, "sort key '%s' is not supported", key);
    return error_hint(err, "these are: %sfield:NAME, and the key of a label", buffer_terminate(&list));
}

const struct column *column_named(const char *key)
{
    for (size_t i = 0; i < countof(known); i++)
        if (text_starts_with(known[i].key, key))
            return &known[i];
    for (size_t i = 0; i < countof(measures); i++)
        if (text_starts_with(measures[i].key, key))
            return &measures[i];
    return NULL;
}

const struct column *column_of_measure(enum measure measure)
{
    return &measures[measure - MEASURE_SELF];
}
