#include "view/text/report/chart.h"

#include <math.h>

#define EIGHTHS 8
#define MAX_BARS 100
#define MIN_BARS 8
#define MIN_SAMPLES_PER_BAR 4
#define ROOM_FOR_WORDS 46

/* A peak is named if it is this far above the median. It lasts while the bars are past halfway to it. */
#define PEAK_RATIO 1.5

static int compare_heights(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

static double median_of(const double *heights, size_t count)
{
    double sorted[MAX_BARS];
    memcpy(sorted, heights, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_heights);
    return sorted[count / 2];
}

struct axis {
    double start, step; /* nanoseconds: from the recording's start to the first bar, and of each bar */
    int decimals;
};

/* As --time takes it. */
static void add_time(struct buffer *out, struct axis axis, size_t bar, double (*to_whole)(double))
{
    double scale = pow(10, axis.decimals), seconds = (axis.start + (double)bar * axis.step) / NS_PER_SECOND;
    buffer_format(out, "%.*fs", seconds > 0 ? axis.decimals : 0, to_whole(seconds * scale) / scale);
}

static void add_peak(struct buffer *out, struct axis axis, const double *heights, size_t count, size_t peak)
{
    double median = median_of(heights, count), edge = (median + heights[peak]) / 2;
    if (heights[peak] < PEAK_RATIO * median)
        return;
    size_t first = peak, end = peak + 1;
    while (first && heights[first - 1] >= edge)
        first--;
    while (end < count && heights[end] >= edge)
        end++;
    buffer_text(out, " at --time ");
    add_time(out, axis, first, floor);
    buffer_char(out, '-');
    add_time(out, axis, end, ceil);
}

/* Only a time without any sample is blank. */
static const char *bar_of(double share)
{
    static const char *const bars[EIGHTHS + 1] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    long height = lround(share * EIGHTHS);
    return bars[share > 0 ? MAX(height, 1) : 0];
}

void chart_add(struct buffer *out, const struct chart *chart, const struct event *event, unsigned columns)
{
    const struct activity *activity = chart->activity;
    size_t count =
        MIN(MIN(columns - MIN(columns, ROOM_FOR_WORDS), MAX_BARS), activity->samples / MIN_SAMPLES_PER_BAR);
    if (count < MIN_BARS || chart->shown.last <= chart->shown.first)
        return;
    struct axis axis = {(double)(chart->shown.first - MIN(chart->shown.first, chart->origin)),
                        (double)(chart->shown.last - chart->shown.first + 1) / (double)count};
    axis.decimals = (int)MAX(ceil(-log10(axis.step / NS_PER_SECOND)), 0);
    double heights[MAX_BARS], lead = (double)(int64_t)(chart->shown.first - activity->times.first);
    size_t peak = 0;
    for (size_t i = 0; i < count; i++) {
        heights[i] =
            activity_between(activity, lead + (double)i * axis.step, lead + (double)(i + 1) * axis.step);
        peak = heights[i] > heights[peak] ? i : peak;
    }
    if (heights[peak] <= 0)
        return;
    add_time(out, axis, 0, round);
    buffer_char(out, ' ');
    for (size_t i = 0; i < count; i++)
        buffer_text(out, bar_of(heights[i] / heights[peak]));
    buffer_char(out, ' ');
    add_time(out, axis, count, round);
    AUTO_BUFFER struct buffer place = {0};
    add_peak(&place, axis, heights, count, peak);
    if (event_is_clock(&event->attr))
        buffer_format(out, "  peak %.1f CPUs", heights[peak] / axis.step);
    else if (place.size)
        buffer_text(out, "  peak");
    buffer_format(out, "%s\n", buffer_terminate(&place));
}
