/* The state behind <ringside/sampler.h>. */
#pragma once

#include "event/kernel.h"
#include "event/ring.h"

#include <ringside/sampler.h>
#include <sys/types.h>

/* Every event is read this way: a count of events, the times enabled and running, and a value for each. */
#define SAMPLER_READ_FORMAT \
    (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
#define SAMPLER_READ_HEADER_WORDS 3

struct sampler_event {
    struct perf_event_attr attr;
    int fd;
    uint64_t id;
};

struct ringside_sampler {
    pid_t pid;
    struct sampler_event events[RINGSIDE_SAMPLER_MAX_EVENTS];
    size_t event_count;
    struct ring ring;
    struct bytes held; /* the record that the caller has */

    struct ringside_record record;
    struct ringside_counter counters[RINGSIDE_SAMPLER_MAX_EVENTS];
    struct ringside_sampler_totals totals;
    uint64_t left_at; /* when the thread went off the CPU, or 0 */
    bool was_preempted;
};

/* Decodes a group read into at most `room` counters, and returns how many it held. */
size_t sampler_decode_counters(struct bytes values, struct ringside_counter *counters, size_t room);
