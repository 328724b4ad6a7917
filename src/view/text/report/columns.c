#include "view/text/report/columns.h"

#include "base/tags.h"
#include "base/text.h"
#include "view/describe.h"

#include <inttypes.h>

/* For a label whose key is also one of those below, or the start of one. */
#define TAG_PREFIX "label:"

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

static const void *label_of(const struct column *column, const struct labels *labels)
{
    return (const char *)labels + column->label;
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
        const char *text = *(const char *const *)label_of(column, labels);
        text_add_printable(out, text ? text : column->absent);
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
    } else if (column->absent) {
        json_string(json, column->key, *(const char *const *)label_of(column, labels));
    } else if (column->label) {
        json_signed(json, column->key, *(const int32_t *)label_of(column, labels));
    } else {
        column->add_text(&text, labels);
        json_string(json, column->key, buffer_terminate(&text));
    }
}

static bool refuse_key(const char *key, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < countof(known); i++)
        buffer_format(&list, "%s%s", i ? ", " : "", known[i].key);
    (void)error_set(err, "sort key '%s' is not supported", key);
    return error_hint(err, "these are: %s, and the key of a label", buffer_terminate(&list));
}

/* Returns NULL if there can be none. */
static const struct column *find_column(struct columns *columns, const char *name)
{
    for (const struct column *column = known; column < known + countof(known); column++)
        if (text_starts_with(column->key, name))
            return column;
    const char *key = arena_string(&columns->arena, name);
    const char *tag = text_starts_with(key, TAG_PREFIX) ? key + strlen(TAG_PREFIX) : key;
    if (!tags_is_key(tag))
        return NULL;
    struct column column = {key, tag, PROFILE_TAGS, .absent = "[none]", .tag = tag};
    return arena_copy(&columns->arena, &column, sizeof column);
}

void columns_free(struct columns *columns)
{
    vector_free(&columns->list);
    string_vector_free(&columns->tag_keys);
    arena_free(&columns->arena);
}

bool columns_parse(struct columns *columns, const char *keys, struct error *err)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    text_split(keys, ", ", &names);
    vector_each (name, &names) {
        /* These are perf's names for the columns that every report has. */
        if (text_equal(*name, "overhead") || text_equal(*name, "overhead_children")) {
            columns->time_before_overhead |= columns_start_with_time(columns);
            continue;
        }
        const struct column *column = find_column(columns, *name);
        if (!column)
            return refuse_key(*name, err);
        if (column->tag)
            vector_push(&columns->tag_keys, memory_string(column->tag));
        vector_push(&columns->list, column);
        columns->details |= column->details;
        columns->fields[column->place] |= column->field;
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

static bool any_has_tag(const struct profile *profile, const char *key)
{
    for (size_t i = 0; i < table_count(&profile->labels); i++)
        if (tags_find(profile_labels(profile, i)->tags, key).size)
            return true;
    return false;
}

bool columns_check_tags(const struct columns *columns, const struct profile *profile, struct error *err)
{
    vector_each (item, &columns->list) {
        const struct column *column = *item;
        /* It is no mistake to ask for the containers of a host that runs none. */
        if (!column->tag || text_equal(column->tag, TAG_CONTAINER) || any_has_tag(profile, column->tag))
            continue;
        if (text_equal(column->tag, TAG_CGROUP))
            return error_set(err, "cannot sort by cgroup: no sample's cgroup was recorded");
        (void)refuse_key(column->key, err);
        return error_prefix(err, "no sample has the label '%s'", column->tag);
    }
    return true;
}
