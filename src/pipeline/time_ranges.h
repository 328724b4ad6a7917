/* The syntax of --time: perf's timestamps and shares, time from the start, and the time of day. */
#pragma once

#include "base/error.h"
#include "base/memory.h"

struct time_range {
    uint64_t first, last;
};

typedef VECTOR(struct time_range) time_range_vector;

enum time_form {
    TIME_TIMESTAMPS, /* 1234.5,1236 */
    TIME_SHARES,     /* 10%-30% */
    TIME_ELAPSED,    /* 2s-3.5s */
    TIME_OF_DAY,     /* 14:03:10-14:03:12 */
};

enum time_form time_form_of(const char *text);

/* Whether it needs a time_basis. Such ranges end just before their stop, so that neighbours do not overlap.
 */
static inline bool time_form_is_relative(enum time_form form)
{
    return form >= TIME_ELAPSED;
}

/* How a recording's timestamps relate to its start and to the time of day. */
struct time_basis {
    uint64_t origin, end;
    uint64_t wall_shift; /* from a timestamp to time since 1970 */
};

/*
 * Appends the ranges, in order and without overlaps. Shares need the `recorded` times of the first and last
 * samples, or else 0.
 */
bool time_ranges_parse(time_range_vector *ranges, const char *text, struct time_range recorded,
                       struct time_basis basis, struct error *err);
