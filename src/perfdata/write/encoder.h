/* The consumer that makes a recording: it replaces stack copies by callchains, counts, and writes. */
#pragma once

#include "perfdata/write/writer.h"
#include "pipeline/pipeline.h"

struct encoder_tally {
    uint64_t samples, lost, throttled, forks;
    uint64_t lost_sideband; /* the part of `lost` that was not samples */
    uint64_t missed;        /* the part that the kernel never took, though the ring had room */
    uint64_t unnamed;       /* samples whose mapping is unknown because side-band was lost */
    uint64_t synthetic, lost_synthetic, waits;
    uint64_t unwound, whole; /* stacks */
    uint64_t cpu_time;       /* that the samples stand for, of the events that measure it */
    struct time_range times;
};

/* What takes an encoder's records in place of a writer. Any worker may call it. */
struct sink {
    bool (*append)(struct sink *sink, unsigned part, struct bytes records, struct writer_scratch *scratch,
                   struct error *err);
};

struct encoder {
    struct consumer consumer;
    struct writer *writer; /* or else a sink; with neither, it only tallies */
    struct sink *sink;
    const struct events *stored;
    bool rewrites;
    struct encoder_worker *workers;
    unsigned jobs;
};

/* The attr to store for an event whose stack copies are to be replaced by callchains. */
struct perf_event_attr encoder_unwound_attr(struct perf_event_attr attr);

/* `stored` describes the events as they will be in the file. If it is NULL, records are not changed. */
void encoder_open(struct encoder *encoder, const struct events *live, const struct events *stored,
                  struct writer *writer, unsigned jobs);
void encoder_close(struct encoder *encoder);

struct encoder_tally encoder_tally(const struct encoder *encoder);

/* As cut_tally_describe() does, for the stacks that it has unwound. */
char *encoder_describe_cuts(const struct encoder *encoder, const struct frames *frames);

/* Adds the features that are only known at the end, and appends the names of all that was sampled. */
void encoder_conclude(const struct encoder *encoder, const struct model *model, bool with_sources,
                      struct features *features, struct buffer *names);
