/*
 * Finds the intervals of one kind in records that come in time order, and enters them in a census. One thread
 * at a time.
 */
#pragma once

#include "latency/census.h"
#include "latency/scope.h"
#include "pipeline/pipeline.h"

struct finder_options {
    struct census_options census;
    bool real_time_only;
};

/* A handler that has been entered. */
struct open_handler {
    struct instant start;
    const char *subject; /* its meaning's */
    int64_t number;
    char name[48];
};

struct finder_cpu {
    uint64_t heard_at, heard_before; /* its last two samples */
    uint64_t lost_at;
    struct scheduled current;
    struct open_handler hard;
    unsigned disabled; /* a bit for interrupts, and one for preemption */
    bool idle;
    struct instant critical_since; /* its time is 0 outside such a section */
};

struct finder {
    struct consumer consumer; /* for an ordered pass with one job */
    struct census census;
    struct scope scope;
    struct meanings meanings;
    bool real_time_only;

    VECTOR(struct finder_cpu) cpus;
    uint64_t lost_at; /* on any CPU */
    uint64_t lost_records;
    bool sees_waking;
    struct map open;   /* intervals that have begun, as each kind keeps them; all from malloc() */
    struct map depths; /* by thread */
};

/* `formats` is as for struct meanings. Set the scope, and the census's origin and keeper, afterwards. */
void finder_open(struct finder *finder, const struct finder_options *options, struct model *model,
                 const struct buffer *formats);
void finder_close(struct finder *finder);

/* For a source that is no pipeline. Without an origin, the first sample's time becomes it. */
void finder_take(struct finder *finder, const struct events *events, const struct record *record);

/* After the last record. */
void finder_finish(struct finder *finder);

/* Whether these events can give intervals of its kind. If not, the error says which are missing. */
bool finder_check_events(struct finder *finder, const struct events *events, struct error *err);
