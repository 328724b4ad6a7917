/* The results of `stat`, in the three forms that `perf stat` has. */
#pragma once

#include "view/text/stat_lines.h"

struct stat_style {
    const char *separator; /* for CSV; or NULL */
    bool json, by_cpu;
    bool grouped; /* in a table, digits are grouped as the locale has it */
};

struct stat_results {
    const char *subject; /* "'sleep 1'", "process id '12'" */
    stat_line_vector lines;
    struct mean seconds;
    bool has_usage;
    double user_seconds, system_seconds;
};

void stat_text_summary(struct buffer *out, const struct stat_results *results,
                       const struct stat_style *style);

/* `number` counts from 0, and `end` is in nanoseconds since the start. */
void stat_text_interval(struct buffer *out, const struct stat_results *results,
                        const struct stat_style *style, uint64_t number, uint64_t end);
