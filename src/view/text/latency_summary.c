#include "view/text/latency_summary.h"

#include "base/text.h"
#include "catalog/probe.h"

#include <inttypes.h>
#include <stdio.h>

#define BAR_WIDTH 40
#define MAX_ROWS 20

struct named {
    const char *name;
    const struct histogram *histogram;
};

static struct latency_text with_digits(uint64_t nanoseconds, int digits)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double value = (double)nanoseconds;
    size_t unit = 0;
    for (; value >= 1000 && unit + 1 < countof(units); unit++)
        value /= 1000;
    int decimals = unit ? digits - 1 - (value >= 10) - (value >= 100) : 0;
    struct latency_text text;
    snprintf(text.text, sizeof text.text, "%.*f %s", MAX(decimals, 0), value, units[unit]);
    return text;
}

struct latency_text latency_text(uint64_t nanoseconds)
{
    return with_digits(nanoseconds, 4);
}

/* A bucket is good for no more digits. */
static struct latency_text percentile_text(const struct histogram *histogram, double percent)
{
    uint64_t value = histogram_percentile(histogram, percent / 100);
    return with_digits(value, value == histogram->most ? 4 : 3);
}

static void add_count(struct buffer *out, uint64_t count, size_t width)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_grouped(&text, count);
    buffer_format(out, "%*s", (int)width, buffer_terminate(&text));
}

static void add_ends(struct buffer *out, const struct latency_stats_options *options)
{
    const char *start = options->start_event, *end = options->end_event;
    AUTO_FREE char *text = memory_format(" %.*s and %.*s", (int)probe_event_length(start), start,
                                         (int)probe_event_length(end), end);
    text_add_printable(out, text);
}

static void add_title(struct buffer *out, const struct latency_stats *stats)
{
    const struct latency_stats_options *options = &stats->options;
    buffer_text(out, interval_kind_name(options->kind));
    if (options->name) {
        buffer_char(out, ' ');
        text_add_printable(out, options->name);
    }
    if (options->kind == INTERVAL_BETWEEN)
        add_ends(out, options);
    buffer_text(out, ": ");
    buffer_grouped(out, stats->all->count);
    buffer_text(out, stats->all->count == 1 ? " interval" : " intervals");
    if (options->over) {
        buffer_text(out, ", ");
        buffer_grouped(out, stats->over_count);
        buffer_format(out, " over %s", latency_text(options->over).text);
    }
    if (stats->open_count) {
        buffer_text(out, "; ");
        buffer_grouped(out, stats->open_count);
        buffer_text(out, " more still open");
    }
    buffer_char(out, '\n');
}

static void add_percentiles(struct buffer *out, const struct histogram *all)
{
    static const double percents[] = {50, 90, 99, 99.9, 99.99};
    buffer_format(out, "\n  min     %10s\n  mean    %10s\n", latency_text(all->least).text,
                  latency_text(all->sum / all->count).text);
    for (size_t i = 0; i < countof(percents); i++)
        buffer_format(out, "  p%-6g %10s\n", percents[i], percentile_text(all, percents[i]).text);
    buffer_format(out, "  max     %10s\n", latency_text(all->most).text);
}

/* The rare slow one is the point, so a row with anything in it has a bar. */
static void add_bars(struct buffer *out, const struct histogram *all)
{
    unsigned first = histogram_power_of(all->least), last = histogram_power_of(all->most);
    uint64_t fullest = 1;
    for (unsigned power = first; power <= last; power++)
        fullest = MAX(fullest, histogram_count_of_power(all, power));
    buffer_format(out, "\n  %8s   %8s %13s\n", "from", "below", "count");
    for (unsigned power = first; power <= last; power++) {
        uint64_t count = histogram_count_of_power(all, power), from = UINT64_C(1) << power;
        buffer_format(out, "  %8s - %8s ", with_digits(power ? from : 0, 3).text,
                      with_digits(saturating_add(from, from), 3).text);
        add_count(out, count, 13);
        if (count) {
            buffer_text(out, "  ");
            buffer_fill(out, '#', 1 + (size_t)((BAR_WIDTH - 1) * (double)count / (double)fullest));
        }
        buffer_char(out, '\n');
    }
}

static int compare_named(const void *left, const void *right)
{
    const struct named *a = left, *b = right;
    int order = COMPARE(b->histogram->most, a->histogram->most);
    return order ? order : strcmp(a->name, b->name);
}

static int compare_totals(const void *left, const void *right)
{
    const struct named *a = left, *b = right;
    int order = COMPARE(b->histogram->sum, a->histogram->sum);
    return order ? order : strcmp(a->name, b->name);
}

static void add_names(struct buffer *out, const struct latency_stats *stats)
{
    static const char *const nouns[INTERVAL_KINDS] = {[INTERVAL_SPAN] = "span",
                                                      [INTERVAL_SYSCALL] = "call",
                                                      [INTERVAL_WAKEUP] = "task",
                                                      [INTERVAL_IRQ] = "handler"};
    AUTO_VECTOR VECTOR(struct named) rows = {0};
    table_each (struct histogram *, histogram, &stats->by_name) {
        const char *name = table_key(&stats->by_name, histogram);
        if ((*histogram)->count && *name)
            vector_push(&rows, (struct named){name, *histogram});
    }
    /* System calls are few enough to list them all, and their times add up to something. */
    bool are_calls = stats->options.kind == INTERVAL_SYSCALL;
    vector_sort(&rows, are_calls ? compare_totals : compare_named);
    uint64_t rest = stats->all->count;
    if (rows.count)
        buffer_format(out, "\n  %13s%s %10s %10s %10s %10s  %s\n", "count", are_calls ? "      total" : "",
                      "mean", "p50", "p99", "max", nouns[stats->options.kind]);
    for (size_t i = 0; i < rows.count && (are_calls || i < MAX_ROWS); i++) {
        const struct histogram *histogram = rows.items[i].histogram;
        add_count(out, histogram->count, 15);
        if (are_calls)
            buffer_format(out, " %10s", latency_text(histogram->sum).text);
        buffer_format(out, " %10s %10s %10s %10s  ", latency_text(histogram->sum / histogram->count).text,
                      percentile_text(histogram, 50).text, percentile_text(histogram, 99).text,
                      latency_text(histogram->most).text);
        text_add_printable(out, rows.items[i].name);
        buffer_char(out, '\n');
        rest -= histogram->count;
    }
    if (rows.count && rest) {
        add_count(out, rest, 15);
        buffer_format(out, " %43s  (others; --name picks one)\n", "");
    }
}

static void add_remark(struct buffer *out, uint64_t count, const char *text)
{
    if (!count)
        return;
    add_count(out, count, 15);
    buffer_format(out, " %s\n", text);
}

const char *latency_ending_text(enum interval_ending ending)
{
    static const char *const texts[INTERVAL_ENDINGS] = {"", "when the watch ended", "when its thread exited",
                                                        "when its process ran another program"};
    return texts[ending];
}

static void add_longest_open(struct buffer *out, const struct latency_stats *stats)
{
    const struct interval *interval = &stats->longest_open;
    const char *name = stats->longest_open_name;
    const char *unnamed = stats->options.kind == INTERVAL_BETWEEN ? "one" : "a section";
    buffer_format(out, "%16sthe longest had lasted at least %s, and was still open %s: ", "",
                  latency_text(interval_length(interval)).text, latency_ending_text(interval->ending));
    text_add_printable(out, *name ? name : unnamed);
    if (interval->end.tid > 0)
        buffer_format(out, " in thread %d", interval->end.tid);
    buffer_char(out, '\n');
}

void latency_summary_add(struct buffer *out, const struct latency_stats *stats)
{
    add_title(out, stats);
    if (stats->all->count) {
        add_percentiles(out, stats->all);
        add_bars(out, stats->all);
        if (!stats->options.name)
            add_names(out, stats);
    }
    if (stats->open_count || stats->spanning_losses || stats->unfinished || stats->warming_up ||
        stats->ended_at_jumps)
        buffer_char(out, '\n');
    add_remark(out, stats->open_count, "still open, and so in no percentile");
    if (stats->longest_open_name)
        add_longest_open(out, stats);
    add_remark(out, stats->spanning_losses, "left out: spanned lost events");
    add_remark(out, stats->unfinished,
               stats->options.kind == INTERVAL_FUNCTION
                   ? "left out: never returned (an exception or a longjmp)"
                   : "left out: began, and had no end");
    add_remark(out, stats->warming_up, "left out: began during the warm-up");
    add_remark(out, stats->ended_at_jumps, "timed only up to a jump to code without probes");
}
