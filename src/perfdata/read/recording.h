/* What is known of an input that is being read. Text and pprof fill in as much of it as they can. */
#pragma once

#include "perfdata/extension.h"
#include "perfdata/features.h"
#include "perfdata/read/stream.h"
#include "pipeline/pipeline.h"

enum recording_format {
    RECORDING_FILE,
    RECORDING_DIRECTORY,
    RECORDING_PIPE,
    RECORDING_SCRIPT,
    RECORDING_FOLDED,
    RECORDING_BPFTRACE,
    RECORDING_PPROF
};

/* Known once the records have been read. */
struct recording_counts {
    uint64_t records[FORMAT_RECORD_TYPES]; /* by type; unknown ones under 0 */
    u64_vector samples;                    /* by event */
    uint64_t lost, lost_samples, unmatched_samples, trace_bytes;
    uint64_t synthetic[SYNTHETIC_KINDS]; /* by kind; unknown ones under 0 */
    uint64_t lost_synthetic;
    uint64_t waits;          /* which are among the first event's samples */
    struct time_range times; /* of the samples; in pprof, since 1970 */
    uint64_t weight;         /* in text and pprof, a bound on any sum of counts or periods */
    bool has_spans;          /* as labels of pprof's samples */
    bool any_taken;          /* the pass had a filter, and it kept a sample */
    u64_vector whole_sizes;  /* where the last whole record ends: in the input, then in each part */
};

struct recording {
    char *name;
    enum recording_format format;
    struct stream input;
    string_vector parts; /* a directory's files of records */
    struct file_header header;
    struct features features;
    bool unfinished; /* its writer died, or its tail was cut */
    bool has_names;
    bool is_open;              /* what comes before its records has been read */
    const char *labelled_host; /* or NULL */

    /* A pipe can announce an event at any time. Workers keep the list they had, so each list stays. */
    struct events *events;
    VECTOR(struct events *) earlier_events;

    struct extension_reader extension;
    struct buffer windows;  /* that extension, once the first record has been read; usually empty */
    uint64_t watched_until; /* once the records have been read; 0 if it does not say */
    struct model *model;
    struct recording_counts counts;

    /* For inputs that bring their own names. The lock guards the lines of source, the events and the counts.
     */
    pthread_mutex_t lock;
    struct arena sources;
};

struct recording_pass {
    struct consumer *consumer;
    const struct filter *filter; /* may be NULL */
    unsigned jobs;
    bool ordered; /* batches come in time order */
};

/* Whether it has names in place of records, as pprof also has. */
static inline bool recording_is_text(const struct recording *recording)
{
    return recording->format >= RECORDING_SCRIPT;
}

/* Whether it has only a sum for each stack, and no single samples. */
static inline bool recording_holds_totals(const struct recording *recording)
{
    return recording->format >= RECORDING_FOLDED;
}

static inline const char *recording_format_name(const struct recording *recording)
{
    static const char *const names[] = {"perf.data file",   "perf.data directory", "perf.data pipe",
                                        "perf script text", "folded stacks",       "bpftrace maps",
                                        "pprof stacks"};
    return names[recording->format];
}

static inline void recording_warn_if_cut(const struct recording *recording)
{
    if (recording->input.is_cut)
        warnings_add(recording->model->warnings, "%s: the gzip data is cut short; using every whole record",
                     recording->name);
}

/* Where it was made, or NULL if it does not say. A label goes before the kernel's name for it. */
static inline const char *recording_host(const struct recording *recording)
{
    const char *host = recording->labelled_host ? recording->labelled_host
                                                : features_string(&recording->features, FEATURE_HOSTNAME);
    return *host ? host : NULL;
}

/* How many records were lost while recording. Newer perf reports the same loss in both ways. */
static inline uint64_t recording_lost(const struct recording *recording)
{
    return MAX(recording->counts.lost, recording->counts.lost_samples);
}

static inline void recording_count_samples(struct recording *recording, const struct event *event,
                                           uint64_t count)
{
    u64_vector *samples = &recording->counts.samples;
    while (samples->count <= event->index)
        vector_push(samples, 0);
    samples->items[event->index] += count;
}
