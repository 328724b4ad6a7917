/* The results of `stat`: means over runs and derived metrics, in the three forms that `perf stat` has. */
#pragma once

#include "capture/aggregation.h"
#include "capture/counters.h"

/* All zeros is the mean of nothing. */
struct mean {
    double value, squares;
    unsigned count;
};

void mean_add(struct mean *mean, double value);

struct stat_line {
    const struct counter *counter;
    const char *unit;
    struct aggregate aggregate;
    unsigned members; /* the CPUs that it sums */
    struct mean value, enabled, running;
    size_t index; /* of its counter, which is another one in each run */
};

typedef VECTOR(struct stat_line) stat_line_vector;

void stat_line_add(struct stat_line *line, struct count count);

struct stat_style {
    const char *separator; /* for CSV; or NULL */
    enum aggregation aggregation;
    bool json;
    bool hides_zeros;
    bool grouped; /* in a table, digits are grouped as the locale has it */
};

struct stat_results {
    stat_line_vector lines;
    struct mean seconds;
    VECTOR(double) runs; /* the seconds of each, if they are to be listed */
    bool has_usage;
    double user_seconds, system_seconds;
};

/* `subject` is such as "'sleep 1'" or "process id '12'". */
void stat_text_summary(struct buffer *out, const char *subject, const struct stat_results *results,
                       const struct stat_style *style);

/* `number` counts from 0, and `end` is in nanoseconds since the start. */
void stat_text_interval(struct buffer *out, const struct stat_results *results,
                        const struct stat_style *style, uint64_t number, uint64_t end);
