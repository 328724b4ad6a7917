/* The results of `stat`: means over runs, and the figures that derive from them. */
#pragma once

#include "capture/counters.h"

/* All zeros is the mean of nothing. */
struct mean {
    double value, squares;
    unsigned count;
};

void mean_add(struct mean *mean, double value);

/* Its standard error. */
double mean_error(const struct mean *mean);

struct stat_line {
    const struct counter *counter;
    const char *unit;
    int cpu; /* or -1 for all */
    struct mean value, enabled, running;
};

typedef VECTOR(struct stat_line) stat_line_vector;

void stat_line_add(struct stat_line *line, struct count count);

static inline bool stat_line_is_counted(const struct stat_line *line)
{
    return line->running.value > 0;
}

/* Such as 1.52 "insn per cycle". There is none if `unit` is NULL. */
struct derived {
    double value;
    int decimals;
    const char *sign; /* what follows the number in a table */
    const char *unit;
};

struct derived stat_line_derive(const struct stat_line *line, const stat_line_vector *all, double seconds);
