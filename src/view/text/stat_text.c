#include "view/text/stat_text.h"

#include "base/json.h"
#include "base/text.h"
#include "catalog/generic.h"
#include "event/event.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>

#define NAME_WIDTH 32
#define THREAD_PREFIX_WIDTH 17
#define DERIVED_WIDTH 35
#define LONGEST_BAR 200
#define INTERVALS_PER_HEADING 25

/* Such as 1.52 "insn per cycle". There is none if `unit` is NULL. */
struct derived {
    double value;
    int decimals;
    const char *sign; /* what follows the number in a table */
    const char *unit;
};

struct stat_row {
    const struct stat_line *line;
    const struct stat_style *style;
    const char *time;    /* of an interval, or NULL */
    const char *absence; /* what stands in place of the value, or NULL */
    const char *cgroup;  /* or NULL if no line has one */
    struct derived derived;
    bool has_noise;
    int unit_width;
};

/* How perf shows each kind. `width` is that of a name's number. */
static const struct {
    const char *key, *heading;
    int width;
} aggregations[] = {
    [AGGREGATE_ALL] = {NULL, ""},
    [AGGREGATE_CPU] = {"cpu", "CPU        ", 7},
    [AGGREGATE_CORE] = {"core", "core            cpus ", 8},
    [AGGREGATE_DIE] = {"die", "die          cpus ", 8},
    [AGGREGATE_SOCKET] = {"socket", "socket cpus ", 5},
    [AGGREGATE_NODE] = {"node", "node   cpus ", 5},
    [AGGREGATE_THREAD] = {"thread", "            comm-pid      ", 8},
};

/* Welford's method. */
void mean_add(struct mean *mean, double value)
{
    double distance = value - mean->value;
    mean->value += distance / ++mean->count;
    mean->squares += distance * (value - mean->value);
}

/* Its standard error. */
static double mean_error(const struct mean *mean)
{
    return mean->count > 1 ? sqrt(mean->squares / (mean->count - 1) / mean->count) : 0;
}

void stat_line_add(struct stat_line *line, struct count count)
{
    /* A run in which it never got a turn says nothing of its value. */
    if (count.running || !count.enabled)
        mean_add(&line->value, count.value);
    mean_add(&line->enabled, (double)count.enabled);
    mean_add(&line->running, (double)count.running);
}

static bool is_counted(const struct stat_line *line)
{
    return line->running.value > 0;
}

/* The words are perf's, since scripts look for them. */
static const struct {
    const char *event, *divisor, *unit;
} ratios[] = {
    {"instructions", "cycles", "insn per cycle"},
    {"branch-misses", "branches", "of all branches"},
    {"cache-misses", "cache-references", "of all cache refs"},
    {"stalled-cycles-frontend", "cycles", "frontend cycles idle"},
    {"stalled-cycles-backend", "cycles", "backend cycles idle"},
    {"L1-dcache-load-misses", "L1-dcache-loads", "of all L1-dcache accesses"},
    {"L1-icache-load-misses", "L1-icache-loads", "of all L1-icache accesses"},
    {"LLC-load-misses", "LLC-loads", "of all LL-cache accesses"},
    {"dTLB-load-misses", "dTLB-loads", "of all dTLB cache accesses"},
    {"iTLB-load-misses", "iTLB-loads", "of all iTLB cache accesses"},
};

/* On any kind of core. */
static bool counts_event(const struct stat_line *line, const char *name)
{
    const struct perf_event_attr *own = &line->counter->attr;
    struct perf_event_attr attr = {0};
    return generic_lookup(name, &attr) && attr.type == own->type && attr.config == (uint32_t)own->config;
}

static bool share_place(const struct stat_line *a, const struct stat_line *b)
{
    const char *first = a->counter->choice->cgroup, *second = b->counter->choice->cgroup;
    return a->aggregate.key == b->aggregate.key && strcmp(first ? first : "", second ? second : "") == 0;
}

static bool share_modes(const struct counter *a, const struct counter *b)
{
    return a->choice->attr.config >> ABI_PMU_TYPE_SHIFT == b->choice->attr.config >> ABI_PMU_TYPE_SHIFT &&
           a->attr.exclude_user == b->attr.exclude_user && a->attr.exclude_kernel == b->attr.exclude_kernel;
}

/* One of its own group is best, as it was counted at the same moments. */
static double find_divisor(const struct stat_line *line, const stat_line_vector *all, const char *name)
{
    double found = 0;
    vector_each (other, all)
        if (share_place(line, other) && share_modes(line->counter, other->counter) &&
            counts_event(other, name) &&
            (found == 0 || other->counter->choice->leader == line->counter->choice->leader))
            found = other->value.value;
    return found;
}

static double cpu_seconds(const struct stat_line *line, const stat_line_vector *all)
{
    vector_each (other, all)
        if (share_place(line, other) && event_is_clock(&other->counter->attr))
            return other->value.value / 1e3;
    return 0;
}

static struct derived rate_of(double rate)
{
    static const char *const units[] = {"/sec", "K/sec", "M/sec", "G/sec"};
    size_t step = 0;
    for (; rate >= 1e3 && step + 1 < countof(units); step++)
        rate /= 1e3;
    return (struct derived){rate, 3, "", units[step]};
}

static struct derived derive(const struct stat_line *line, const stat_line_vector *all, double seconds)
{
    double value = line->value.value;
    if (!is_counted(line) || seconds <= 0)
        return (struct derived){0};
    if (event_is_clock(&line->counter->attr))
        return (struct derived){value / 1e3 / seconds, 3, "", "CPUs utilized"};
    for (size_t i = 0; i < countof(ratios); i++) {
        double divisor = counts_event(line, ratios[i].event) ? find_divisor(line, all, ratios[i].divisor) : 0;
        if (divisor > 0)
            return counts_event(line, "instructions")
                       ? (struct derived){value / divisor, 2, " ", ratios[i].unit}
                       : (struct derived){100 * value / divisor, 2, "%", ratios[i].unit};
    }
    double busy = cpu_seconds(line, all);
    if (busy <= 0 || *line->unit)
        return (struct derived){0};
    return counts_event(line, "cycles") ? (struct derived){value / busy / 1e9, 3, "", "GHz"}
                                        : rate_of(value / busy);
}

static double percent_error(const struct mean *mean)
{
    return mean->value > 0 ? 100 * mean_error(mean) / mean->value : 0;
}

static double percent_running(const struct stat_line *line)
{
    return line->enabled.value > 0 ? 100 * line->running.value / line->enabled.value : 100;
}

static int decimals_of(const struct stat_line *line)
{
    return floor(line->counter->scale) == line->counter->scale ? 0 : 2;
}

static void pad_from(struct buffer *out, size_t start, size_t width)
{
    buffer_fill(out, ' ', width - MIN(out->size - start, width));
}

static void add_table_aggregate(struct buffer *out, const struct stat_line *line,
                                enum aggregation aggregation)
{
    AUTO_BUFFER struct buffer prefix = {0};
    text_add_printable(&prefix, line->aggregate.prefix);
    buffer_format(out, "%*s%-*d ", aggregation == AGGREGATE_THREAD ? THREAD_PREFIX_WIDTH : 0,
                  buffer_terminate(&prefix), aggregations[aggregation].width, line->aggregate.number);
    if (aggregation_joins_cpus(aggregation))
        buffer_format(out, "%4u ", line->members);
}

static void add_table_row(struct buffer *out, const struct stat_row *row)
{
    const struct stat_line *line = row->line;
    if (row->time)
        buffer_format(out, "%16s ", row->time);
    if (row->style->aggregation)
        add_table_aggregate(out, line, row->style->aggregation);
    if (row->absence)
        buffer_format(out, "%18s", row->absence);
    else
        buffer_format(out, "%'18.*f", decimals_of(line), line->value.value);
    buffer_format(out, " %-*s ", row->unit_width, line->unit);
    size_t start = out->size;
    text_add_printable(out, line->counter->name);
    pad_from(out, start, NAME_WIDTH);
    if (row->cgroup) {
        buffer_char(out, ' ');
        text_add_printable(out, row->cgroup);
    }
    start = out->size;
    const struct derived *derived = &row->derived;
    if (derived->unit)
        buffer_format(out, " # %*.*f%s %s", 8 - (int)strlen(derived->sign), derived->decimals, derived->value,
                      derived->sign, derived->unit);
    pad_from(out, start, DERIVED_WIDTH);
    if (row->has_noise && percent_error(&line->value) > 0)
        buffer_format(out, "  ( +-%6.2f%% )", percent_error(&line->value));
    if (line->running.value < line->enabled.value)
        buffer_format(out, "  (%.2f%%)", percent_running(line));
    while (out->data[out->size - 1] == ' ')
        out->size--;
    buffer_char(out, '\n');
}

/* A thread's name must not add a column. */
static void add_csv_field(struct buffer *out, const char *text, const char *separator)
{
    AUTO_FREE char *copy = memory_string(text);
    for (char *at = copy; *separator && (at = strstr(at, separator)); at++)
        *at = '_';
    text_add_printable(out, copy);
}

static void add_csv_row(struct buffer *out, const struct stat_row *row)
{
    const struct stat_line *line = row->line;
    const char *separator = row->style->separator;
    if (row->time)
        buffer_format(out, "%16s%s", row->time, separator);
    if (row->style->aggregation) {
        add_csv_field(out, line->aggregate.prefix, separator);
        buffer_format(out, "%d%s", line->aggregate.number, separator);
    }
    if (aggregation_joins_cpus(row->style->aggregation))
        buffer_format(out, "%u%s", line->members, separator);
    if (row->absence)
        buffer_text(out, row->absence);
    else
        buffer_format(out, "%.*f", decimals_of(line), line->value.value);
    buffer_format(out, "%s%s%s", separator, line->unit, separator);
    text_add_printable(out, line->counter->name);
    if (row->cgroup) {
        buffer_text(out, separator);
        text_add_printable(out, row->cgroup);
    }
    if (row->has_noise)
        buffer_format(out, "%s%.2f%%", separator, percent_error(&line->value));
    buffer_format(out, "%s%.0f%s%.2f%s", separator, line->running.value, separator, percent_running(line),
                  separator);
    if (row->derived.unit)
        buffer_format(out, "%.*f", row->derived.decimals, row->derived.value);
    buffer_format(out, "%s%s\n", separator, row->derived.unit ? row->derived.unit : "");
}

/* Spaced as perf spaces it, for those who read it with grep. */
static void add_json_string(struct buffer *out, const char *key, const char *text)
{
    AUTO_JSON struct json value = {0};
    json_string(&value, NULL, text);
    buffer_format(out, "\"%s\" : %s", key, buffer_terminate(&value.text));
}

static void add_json_aggregate(struct buffer *out, const struct stat_line *line, enum aggregation aggregation)
{
    AUTO_FREE char *name = memory_format("%s%d", aggregation == AGGREGATE_CPU ? "" : line->aggregate.prefix,
                                         line->aggregate.number);
    add_json_string(out, aggregations[aggregation].key, name);
    buffer_text(out, ", ");
    if (aggregation_joins_cpus(aggregation))
        buffer_format(out, "\"aggregate-number\" : %u, ", line->members);
}

static void add_json_row(struct buffer *out, const struct stat_row *row)
{
    const struct stat_line *line = row->line;
    buffer_char(out, '{');
    if (row->time)
        buffer_format(out, "\"interval\" : %s, ", row->time);
    if (row->style->aggregation)
        add_json_aggregate(out, line, row->style->aggregation);
    AUTO_FREE char *value = memory_format("%f", line->value.value);
    buffer_format(out, "\"counter-value\" : \"%s\", ", row->absence ? row->absence : value);
    const char *const texts[][2] = {
        {"unit", line->unit}, {"event", line->counter->name}, {"cgroup", row->cgroup}};
    for (size_t i = 0; i < countof(texts) && texts[i][1]; i++) {
        add_json_string(out, texts[i][0], texts[i][1]);
        buffer_text(out, ", ");
    }
    if (row->has_noise)
        buffer_format(out, "\"variance\" : %.2f, ", percent_error(&line->value));
    buffer_format(out, "\"event-runtime\" : %.0f, \"pcnt-running\" : %.2f, \"metric-value\" : %f, ",
                  line->running.value, percent_running(line), row->derived.value);
    add_json_string(out, "metric-unit", row->derived.unit ? row->derived.unit : "");
    buffer_text(out, "}\n");
}

static bool is_table(const struct stat_style *style)
{
    return !style->json && !style->separator;
}

static int compare_events_first(const void *left, const void *right)
{
    const struct stat_line *a = left, *b = right;
    return a->index != b->index ? COMPARE(a->index, b->index) : COMPARE(a->aggregate.key, b->aggregate.key);
}

static int compare_aggregates_first(const void *left, const void *right)
{
    const struct stat_line *a = left, *b = right;
    int order = COMPARE(a->aggregate.key, b->aggregate.key);
    return order ? order : compare_events_first(a, b);
}

static int compare_threads(const void *left, const void *right)
{
    const struct stat_line *a = left, *b = right;
    int order = a->index == b->index ? COMPARE(b->value.value, a->value.value) : 0;
    return order ? order : compare_events_first(a, b);
}

/* The lines to show, in perf's order. */
static stat_line_vector arrange(const stat_line_vector *all, const struct stat_style *style)
{
    stat_line_vector lines = {0};
    vector_each (line, all)
        if (!style->hides_zeros || line->value.value > 0)
            vector_push(&lines, *line);
    if (style->aggregation == AGGREGATE_THREAD)
        vector_sort(&lines, compare_threads);
    else if (style->aggregation == AGGREGATE_CPU)
        vector_sort(&lines, compare_events_first);
    else if (style->aggregation)
        vector_sort(&lines, compare_aggregates_first);
    return lines;
}

static void add_rows(struct buffer *out, const struct stat_results *results, const struct stat_style *style,
                     const char *time)
{
    struct stat_row row = {.style = style, .time = time, .has_noise = results->seconds.count > 1};
    bool has_cgroups = false;
    row.unit_width = (int)strlen("msec");
    vector_each (line, &results->lines) {
        row.unit_width = MAX(row.unit_width, (int)strlen(line->unit));
        has_cgroups |= line->counter->choice->cgroup != NULL;
    }
    AUTO_VECTOR stat_line_vector lines = arrange(&results->lines, style);
    vector_each (line, &lines) {
        const char *cgroup = line->counter->choice->cgroup;
        row.line = line;
        row.cgroup = cgroup || !has_cgroups ? cgroup : "";
        const char *absence = counter_is_supported(line->counter) ? "<not counted>" : "<not supported>";
        row.absence = is_counted(line) ? NULL : absence;
        row.derived = derive(line, &lines, results->seconds.value);
        if (is_table(style))
            add_table_row(out, &row);
        else
            (style->json ? add_json_row : add_csv_row)(out, &row);
    }
}

/* A bar has one mark, and one more for each 5% of the run's time by which that is off the mean. */
static void add_runs(struct buffer *out, const struct stat_results *results, int decimals)
{
    double mean = results->seconds.value;
    AUTO_FREE char *aligned = memory_format(" %17.*f", decimals, mean);
    int indent = (int)strspn(aligned, " ");
    buffer_format(out, "\n%*s# Table of individual measurements:\n", indent, "");
    vector_each (run, &results->runs) {
        buffer_format(out, " %17.*f (%+.*f) ", decimals, *run, decimals, *run - mean);
        buffer_fill(out, '#', 1 + (size_t)MIN(fabs(20 * (*run - mean) / *run), LONGEST_BAR));
        buffer_char(out, '\n');
    }
    buffer_format(out, "\n%*s# Final result:", indent, "");
}

static void add_times(struct buffer *out, const struct stat_results *results)
{
    const struct mean *seconds = &results->seconds;
    if (seconds->count > 1) {
        /* Three digits of the error. */
        double error = mean_error(seconds);
        int decimals = 2 + (error >= 1 ? 0 : (int)ceil(-log10(MAX(error, 1e-7))));
        if (results->runs.count)
            add_runs(out, results, decimals);
        buffer_format(out, "\n %17.*f +- %.*f seconds time elapsed  ( +-%6.2f%% )\n\n", decimals,
                      seconds->value, decimals, error, percent_error(seconds));
        return;
    }
    buffer_format(out, "\n %17.9f seconds time elapsed\n\n", seconds->value);
    if (results->has_usage)
        buffer_format(out, " %17.9f seconds user\n %17.9f seconds sys\n\n\n", results->user_seconds,
                      results->system_seconds);
}

/* As in perf, a table's numbers follow the user's locale. The other forms are for programs. */
static locale_t enter_locale(const struct stat_style *style)
{
    locale_t locale = is_table(style) && style->grouped ? newlocale(LC_NUMERIC_MASK, "", NULL) : NULL;
    if (locale)
        uselocale(locale);
    return locale;
}

static void leave_locale(locale_t *locale)
{
    if (*locale) {
        uselocale(LC_GLOBAL_LOCALE); // NOLINT(performance-no-int-to-ptr)
        freelocale(*locale);
    }
}

#define IN_LOCALE(style) __attribute__((unused)) CLEANUP(leave_locale) locale_t locale_ = enter_locale(style)

void stat_text_summary(struct buffer *out, const char *subject, const struct stat_results *results,
                       const struct stat_style *style)
{
    IN_LOCALE(style);
    if (is_table(style)) {
        buffer_text(out, "\n Performance counter stats for ");
        text_add_printable(out, subject);
        if (results->seconds.count > 1)
            buffer_format(out, " (%u runs)", results->seconds.count);
        buffer_text(out, ":\n\n");
    }
    add_rows(out, results, style, NULL);
    if (is_table(style))
        add_times(out, results);
}

void stat_text_interval(struct buffer *out, const struct stat_results *results,
                        const struct stat_style *style, uint64_t number, uint64_t end)
{
    IN_LOCALE(style);
    if (is_table(style) && number % INTERVALS_PER_HEADING == 0)
        buffer_format(out, "#           time %s            counts unit events\n",
                      aggregations[style->aggregation].heading);
    AUTO_FREE char *time = memory_format("%" PRIu64 ".%09" PRIu64, end / NS_PER_SECOND, end % NS_PER_SECOND);
    add_rows(out, results, style, time);
}
