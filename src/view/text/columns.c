#include "view/text/columns.h"

#include "base/text.h"
#include "view/describe.h"

#define CELL(name) static void name(struct buffer *out, const struct rows *rows, const struct row *row)

static void add_symbol(struct buffer *out, const struct sites *sites, uint32_t id)
{
    buffer_text(out, sites_at(sites, id)->in_kernel ? "[k] " : "[.] ");
    describe_function(out, sites_at(sites, id));
}

static void add_object(struct buffer *out, const struct sites *sites, uint32_t id)
{
    text_add_printable(out, sites_at(sites, id)->object);
}

CELL(add_comm)
{
    const char *comm = rows_context(rows, row)->comm;
    text_add_printable(out, comm ? comm : "[unknown]");
}

CELL(add_thread)
{
    buffer_decimal(out, rows_context(rows, row)->tid, 7, ' ');
    buffer_char(out, ':');
    add_comm(out, rows, row);
}

CELL(add_process)
{
    buffer_decimal(out, rows_context(rows, row)->pid, 7, ' ');
}

CELL(add_cpu)
{
    buffer_format(out, "%.3d", rows_context(rows, row)->cpu);
}

CELL(add_span)
{
    const char *span = rows_context(rows, row)->span;
    text_add_printable(out, span ? span : "[no span]");
}

CELL(add_state)
{
    buffer_text(out, wait_state_name(rows_context(rows, row)->state));
}

CELL(add_waker)
{
    const char *waker = rows_context(rows, row)->waker;
    text_add_printable(out, waker ? waker : "[none]");
}

CELL(add_host)
{
    const char *host = rows_context(rows, row)->host;
    text_add_printable(out, host ? host : "[unknown]");
}

CELL(add_input)
{
    const char *file = rows_context(rows, row)->file;
    text_add_printable(out, file ? file : "[unknown]");
}

CELL(add_place_object)
{
    add_object(out, &rows->places, row->key.site);
}

CELL(add_place_symbol)
{
    add_symbol(out, &rows->places, row->key.site);
}

CELL(add_file)
{
    const char *file = sites_at(&rows->places, row->key.site)->file;
    text_add_printable(out, file ? text_base_name(file) : "[unknown]");
}

CELL(add_line)
{
    const struct site *site = sites_at(&rows->places, row->key.site);
    text_add_printable(out, site->line_fallback ? site->line_fallback : text_base_name(site->file));
    if (!site->line_fallback)
        buffer_format(out, ":%u", site->line);
}

CELL(add_from_object)
{
    add_object(out, &rows->from, rows_context(rows, row)->from);
}

CELL(add_from_symbol)
{
    add_symbol(out, &rows->from, rows_context(rows, row)->from);
}

CELL(add_to_object)
{
    add_object(out, &rows->to, rows_context(rows, row)->to);
}

CELL(add_to_symbol)
{
    add_symbol(out, &rows->to, rows_context(rows, row)->to);
}

CELL(add_prediction)
{
    uint32_t prediction = rows_context(rows, row)->prediction;
    buffer_text(out, prediction == PREDICTION_WRONG ? "Y" : prediction == PREDICTION_RIGHT ? "N" : "N/A");
}

CELL(add_memory_level)
{
    describe_memory_level(out, rows_context(rows, row)->data_source);
}

CELL(add_data_object)
{
    add_object(out, &rows->data, rows_context(rows, row)->data);
}

CELL(add_data_symbol)
{
    add_symbol(out, &rows->data, rows_context(rows, row)->data);
}

#define BRANCHES PERF_SAMPLE_BRANCH_STACK, "-b"
#define ADDRESSES PERF_SAMPLE_ADDR, "-d"

/* As in perf, "pid" tells threads apart, and "tgid" processes. */
static const struct column known[] = {
    {"comm", "Command", PROFILE_COMM, .add_cell = add_comm},
    {"pid", "    Pid:Command", PROFILE_TID | PROFILE_COMM, .add_cell = add_thread},
    {"tid", "    Tid:Command", PROFILE_TID | PROFILE_COMM, .add_cell = add_thread},
    {"tgid", "   Tgid", PROFILE_PID, .add_cell = add_process},
    {"cpu", "CPU", PROFILE_CPU, {0}, PERF_SAMPLE_CPU, "--sample-cpu", add_cpu},
    {"dso", "Shared Object", 0, {.place = SITE_OBJECT}, .add_cell = add_place_object},
    {"symbol", "Symbol", 0, {.place = SITE_FUNCTION}, .add_cell = add_place_symbol},
    {"srcline", "Source:Line", 0, {.place = SITE_LINE}, .add_cell = add_line},
    {"srcfile", "Source File", 0, {.place = SITE_FILE}, .add_cell = add_file},
    {"span", "Span", PROFILE_SPAN, .add_cell = add_span},
    {"state", "State", PROFILE_STATE, .add_cell = add_state},
    {"waker", "Waker", PROFILE_WAKER, .add_cell = add_waker},
    {"host", "Host", PROFILE_HOST, .add_cell = add_host},
    {"file", "File", PROFILE_FILE, .add_cell = add_input},
    {"dso_from", "Source Shared Object", PROFILE_BRANCHES, {.from = SITE_OBJECT}, BRANCHES, add_from_object},
    {"dso_to", "Target Shared Object", PROFILE_BRANCHES, {.to = SITE_OBJECT}, BRANCHES, add_to_object},
    {"symbol_from", "Source Symbol", PROFILE_BRANCHES, {.from = SITE_FUNCTION}, BRANCHES, add_from_symbol},
    {"symbol_to", "Target Symbol", PROFILE_BRANCHES, {.to = SITE_FUNCTION}, BRANCHES, add_to_symbol},
    {"mispredict",
     "Branch Mispredicted",
     PROFILE_BRANCHES | PROFILE_PREDICTION,
     {0},
     BRANCHES,
     add_prediction},
    {"mem", "Memory access", PROFILE_DATA_SOURCE, {0}, PERF_SAMPLE_DATA_SRC, "-d", add_memory_level},
    {"symbol_daddr",
     "Data Symbol",
     PROFILE_DATA_ADDRESS,
     {.data = SITE_FUNCTION},
     ADDRESSES,
     add_data_symbol},
    {"dso_daddr", "Data Object", PROFILE_DATA_ADDRESS, {.data = SITE_OBJECT}, ADDRESSES, add_data_object},
};

static bool refuse_key(const char *key, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < countof(known); i++)
        buffer_format(&list, "%s%s", i ? ", " : "", known[i].key);
    (void)error_set(err, "sort key '%s' is not supported", key);
    return error_hint(err, "these are: %s", buffer_terminate(&list));
}

bool columns_parse(struct columns *columns, const char *keys, struct error *err)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    text_split(keys, ", ", &names);
    vector_each (name, &names) {
        /* These are perf's names for the columns that every report has. */
        if (text_equal(*name, "overhead") || text_equal(*name, "overhead_children"))
            continue;
        const struct column *column = known;
        while (column < known + countof(known) && !text_starts_with(column->key, *name))
            column++;
        if (column == known + countof(known))
            return refuse_key(*name, err);
        vector_push(&columns->list, column);
        columns->details |= column->details;
        columns->fields.place |= column->fields.place;
        columns->fields.from |= column->fields.from;
        columns->fields.to |= column->fields.to;
        columns->fields.data |= column->fields.data;
    }
    return columns->list.count || refuse_key(keys, err);
}

bool columns_check(const struct columns *columns, const struct events *events, struct error *err)
{
    uint64_t recorded = events_sample_fields(events);
    if ((columns->details & PROFILE_WAKER) && !events_tell_wall_time(events))
        return error_set(err, "cannot sort by waker: it has no waits; record with --wall");
    vector_each (column, &columns->list)
        if ((*column)->sample_bits & ~recorded)
            return error_set(err, "cannot sort by %s: its samples do not say; record with %s", (*column)->key,
                             (*column)->record_by);
    return true;
}
