/*
 * How fast a CPU's cycles passed, measured from a recording.
 *
 * Our recordings of tasks hold the counter's total and its time. Otherwise the samples must show it: a period
 * is the cycles since the last sample, and the timestamps give the time. That includes any time for which the
 * thread did not run, so only stretches in which the rate holds steady are counted. The sampling frequency
 * alone would not do: for a thread that often sleeps, the kernel shortens the period to keep it up.
 */
#pragma once

#include "base/table.h"

struct resolved_sample;

/* Of one event on one host. */
struct clock_rate {
    const char *host; /* interned, or NULL */
    uint32_t event;
    double cycles, nanoseconds; /* of all its samples; the time is 0 if they do not show it */
};

typedef VECTOR(struct clock_rate) clock_rate_vector;

/* The nanoseconds that one cycle took, or 0 if that is not known. */
double clock_rates_cycle_time(const clock_rate_vector *rates, const char *host, uint32_t event);

/* One thread owns a meter. All zeros is ready for use. */
struct clock_meter {
    struct table tallies, threads;
};

/* Passes over events other than cycles. */
void clock_meter_add(struct clock_meter *meter, const char *host, const struct resolved_sample *resolved);

/* Call it where the samples to come do not follow on from the last. */
void clock_meter_forget_threads(struct clock_meter *meter);

/* These two free the meter that they read. */
void clock_meter_merge(struct clock_meter *sum, struct clock_meter *part);
void clock_meter_finish(struct clock_meter *meter, clock_rate_vector *rates);
