#include "view/text/stat_text.h"

#include "base/json.h"
#include "base/text.h"
#include "catalog/generic.h"
#include "event/event.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>

#define NAME_WIDTH 32
#define DERIVED_WIDTH 35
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
    return a->cpu == b->cpu && strcmp(first ? first : "", second ? second : "") == 0;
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

static void add_table_row(struct buffer *out, const struct stat_row *row)
{
    const struct stat_line *line = row->line;
    if (row->time)
        buffer_format(out, "%16s ", row->time);
    if (line->cpu >= 0)
        buffer_format(out, "CPU%-7d ", line->cpu);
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

static void add_csv_row(struct buffer *out, const struct stat_row *row)
{
    const struct stat_line *line = row->line;
    const char *separator = row->style->separator;
    if (row->time)
        buffer_format(out, "%16s%s", row->time, separator);
    if (line->cpu >= 0)
        buffer_format(out, "CPU%d%s", line->cpu, separator);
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

static void add_json_row(struct buffer *out, const struct stat_row *row)
{
    const struct stat_line *line = row->line;
    buffer_char(out, '{');
    if (row->time)
        buffer_format(out, "\"interval\" : %s, ", row->time);
    if (line->cpu >= 0)
        buffer_format(out, "\"cpu\" : \"%d\", ", line->cpu);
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
    vector_each (line, &results->lines) {
        const char *cgroup = line->counter->choice->cgroup;
        row.line = line;
        row.cgroup = cgroup || !has_cgroups ? cgroup : "";
        const char *absence = counter_is_supported(line->counter) ? "<not counted>" : "<not supported>";
        row.absence = is_counted(line) ? NULL : absence;
        row.derived = derive(line, &results->lines, results->seconds.value);
        if (is_table(style))
            add_table_row(out, &row);
        else
            (style->json ? add_json_row : add_csv_row)(out, &row);
    }
}

static void add_times(struct buffer *out, const struct stat_results *results)
{
    const struct mean *seconds = &results->seconds;
    if (seconds->count > 1) {
        /* Three digits of the error. */
        double error = mean_error(seconds);
        int decimals = 2 + (error >= 1 ? 0 : (int)ceil(-log10(MAX(error, 1e-7))));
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
                      style->by_cpu ? "CPU        " : "");
    AUTO_FREE char *time = memory_format("%" PRIu64 ".%09" PRIu64, end / NS_PER_SECOND, end % NS_PER_SECOND);
    add_rows(out, results, style, time);
}
