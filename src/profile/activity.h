/* When a recording's first event was sampled, summed in bins that widen to fit any length of time. */
#pragma once

#include "pipeline/relay.h"

#define ACTIVITY_BINS 1024

/* All zeros is no sample. */
struct activity {
    uint64_t samples;
    struct time_range times; /* of the samples and the waits */
    unsigned shift;          /* from a time to the number of its bin */
    uint64_t first_bin;
    uint64_t periods[ACTIVITY_BINS]; /* without time off the CPU */
};

/* The periods between two times, which count from its first. Each bin is taken as evenly filled. */
double activity_between(const struct activity *activity, double start, double end);

/* Stands before a consumer, and notes the samples on their way. */
struct activity_meter {
    struct relay relay;
    struct activity *workers;
    unsigned jobs;
};

void activity_meter_open(struct activity_meter *meter, struct consumer *next, unsigned jobs);

/* Adds what it saw to the sum, with `delay` added to each time. */
void activity_meter_close(struct activity_meter *meter, struct activity *sum, uint64_t delay);
