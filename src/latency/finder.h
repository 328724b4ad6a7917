/* Pairs time-ordered records into intervals of one kind, for the statistics. One thread at a time. */
#pragma once

#include "event/open_spans.h"
#include "latency/latency_stats.h"
#include "latency/scope.h"
#include "latency/system_calls.h"
#include "pipeline/pipeline.h"

struct finder_options {
    struct latency_stats_options stats;
    bool real_time_only;
    const char *match;   /* for INTERVAL_BETWEEN: a list of FIELD or START_FIELD=END_FIELD; or NULL */
    int32_t ignored_pid; /* whose events begin and end no such interval, and no system call; or 0 */
};

struct finder {
    struct consumer consumer; /* for an ordered pass with one job */
    struct latency_stats stats;
    struct scope scope;
    struct filter filter; /* of which the comms and the times apply */
    struct tracepoint_schemas schemas;
    struct finder_options options;
    const struct arch *arch;      /* of the machine that the records are from, or NULL */
    const struct buffer *windows; /* a recording's list, which is empty unless it holds only those; or NULL */

    VECTOR(struct finder_cpu) cpus;
    uint64_t lost_at; /* on any CPU */
    uint64_t lost_records;
    uint64_t hits, simultaneous_hits; /* the latter have the time of the one before them on their CPU */
    uint64_t latest;                  /* of any record */
    uint64_t switched_at;
    bool has_ended;
    bool stopped_gradually; /* the end is only known to be near the last record */
    bool sees_waking, misses_switches;
    struct open_spans spans;
    struct table begun; /* in a recording of windows: the open spans that were entered, by start and thread */
    struct map callers; /* by thread or goroutine */
    struct map open;    /* intervals that have begun, as each kind keeps them; all from malloc() */
    struct map depths;  /* by thread */
    struct map pair_ends; /* by the event's index: see pairs.c */
    struct system_calls system_calls;
};

/* `formats` is perf's tracing data. Set the scope, the arch, and the statistics' origin and keeper,
 * afterwards. */
void finder_open(struct finder *finder, const struct finder_options *options, struct model *model,
                 const struct buffer *formats);
void finder_close(struct finder *finder);

/* For a source that is no pipeline. Without an origin, the first sample's time becomes it. */
void finder_take(struct finder *finder, const struct events *events, const struct record *record);

/* Takes the records that follow from the next file of the same run. The last one's formats may then go. */
void finder_continue(struct finder *finder, struct model *model, const struct buffer *formats,
                     const struct filter *filter);

/* After a run's last record. Every event was on until `time`, which is 0 if that is not known. */
void finder_finish(struct finder *finder, uint64_t time);

/* Then makes it ready for another run, with the same statistics. Set the scope again. */
void finder_restart(struct finder *finder);

/* Whether a thread is in an interval of its own. */
bool finder_is_inside(const struct finder *finder, int32_t tid);

/* Whether these events can give intervals of its kind. If not, the error says which are missing. */
bool finder_check_events(struct finder *finder, const struct events *events, struct error *err);
