/*
 * An input to analyse: perf.data as a file, a directory or a pipe; `perf script` text; or folded stacks.
 *
 * Opening reads the header. The records are read once, by recording_run().
 */
#pragma once

#include "pipeline/pipeline.h"
#include "recording/annex.h"
#include "recording/features.h"
#include "recording/folder.h"
#include "recording/input.h"

enum recording_format {
    RECORDING_FILE,
    RECORDING_DIRECTORY,
    RECORDING_PIPE,
    RECORDING_SCRIPT,
    RECORDING_FOLDED
};

/* Known once the records have been read. */
struct recording_counts {
    uint64_t records[FORMAT_RECORD_TYPES]; /* by type; unknown ones under 0 */
    u64_vector samples;                    /* by event */
    uint64_t lost, lost_samples, unmatched_samples, trace_bytes;
    uint64_t synthetic[SYNTHETIC_KINDS]; /* by kind; unknown ones under 0 */
    uint64_t lost_synthetic;
    uint64_t waits;          /* which are among the first event's samples */
    struct time_range times; /* of the samples */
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

    /* A pipe can announce an event at any time. Workers keep the list they had, so each list stays. */
    struct events *events;
    VECTOR(struct events *) earlier_events;

    struct extension_reader extension;
    struct buffer windows; /* that extension, once the first record has been read; usually empty */
    struct model *model;
    struct recording_counts counts;
};

/* Errors and notes from here on start with the input's name. */
struct recording *recording_open(const char *path, const struct object_search *search,
                                 struct warnings *warnings, struct error *err);
struct recording *recording_open_member(const struct member *member, const struct object_search *search,
                                        struct warnings *warnings, struct error *err);
void recording_close(struct recording *recording);

struct recording_pass {
    struct consumer *consumer;
    const struct filter *filter; /* may be NULL */
    unsigned jobs;
    bool ordered; /* batches come in time order */
};

bool recording_run(struct recording *recording, const struct recording_pass *pass, struct error *err);

static inline bool recording_is_text(const struct recording *recording)
{
    return recording->format == RECORDING_SCRIPT || recording->format == RECORDING_FOLDED;
}

/* Where it was made, or NULL if it does not say. */
static inline const char *recording_host(const struct recording *recording)
{
    const char *host = features_string(&recording->features, FEATURE_HOSTNAME);
    return *host ? host : NULL;
}

/* How many records were lost while recording. Newer perf reports the same loss in both ways. */
static inline uint64_t recording_lost(const struct recording *recording)
{
    return MAX(recording->counts.lost, recording->counts.lost_samples);
}

/* For the sources in this folder. */
void recording_count_samples(struct recording *recording, const struct event *event, uint64_t count);
