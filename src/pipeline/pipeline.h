/*
 * The one path for every record: a source hands batches to workers, and each worker decodes, locates,
 * filters and unwinds their samples for a consumer.
 *
 * A consumer's functions are called from all workers at once. It keeps its state apart for each worker,
 * by worker->index, and merges it afterwards.
 */
#pragma once

#include "pipeline/filter.h"
#include "unwind/stack.h"

/* Whole records, whose side-band the process model has already taken. */
struct batch {
    struct bytes records;
    const struct events *events;
    uint64_t sequence; /* batches from an ordered source are numbered from 0, in time order */
    uint32_t part;     /* the index of the ring that it came from */

    bool by_position;   /* there are no timestamps, so the model's time is the position in the input */
    uint64_t position;  /* of the first record; or else the latest time, for samples that have none */
    bool counter_steps; /* counters read with a sample hold their growth since the last */

    /* For messages. */
    const char *file;
    uint64_t file_offset;
    bool rewritten; /* the records are not at that offset, but came from data near it */
};

/* One sample, with what the model knows of it. Valid during the consumer's call. */
struct resolved_sample {
    const struct event *event;
    const struct sample *sample;
    const struct record *record; /* NULL for text input */
    uint64_t count;              /* how many samples it stands for: 1, except in inputs of totals */
    uint64_t cpu_time;           /* the nanoseconds that its cycles took, if it says, as in our pprof; or 0 */
    const char *host;            /* interned, if the sample names its own as in pprof; or NULL */
    const char *tags;            /* likewise; see pipeline/sample_tags.h */
    const char *comm;            /* interned, or NULL */
    struct stack_frame leaf;
    const struct stack *stack; /* empty if the sample has none, or the consumer wants none */
    const char *trace;         /* in text input, a tracepoint's fields; or NULL */
    const struct span *span; /* the innermost, if the consumer wants spans; a begin or an end is in its own */
    struct wait wait;        /* zeros, which is running, for all but a wait */
};

/* A sample that is like the one before it in all but these and its time. See pipeline/sample_run.h. */
struct run_sample {
    uint64_t period;
    uint32_t *frames; /* their numbers: the leaf's, and then those of the rest of any stack */
    uint32_t depth;   /* of that stack, which is not known to be cut; or 0 */
};

struct worker;

struct consumer {
    bool wants_stacks;
    bool stores_stacks; /* so their reader can rewind them, and no worker waits for names here */
    bool wants_spans;   /* only recordings know them: live, a sample is taken before its span's begin is */
    bool wants_waits;   /* as samples with stacks; otherwise they go to synthetic() */
    enum granularity granularity; /* of the addresses that were interrupted; callers are always exact */
    uint64_t record_types;        /* those that record() subscribes to, as RECORD_BIT()s */

    /* All but sample() may be NULL. */
    void (*sample)(struct consumer *consumer, struct worker *worker, const struct resolved_sample *resolved);
    void (*run)(struct consumer *consumer, struct worker *worker, const struct run_sample *samples,
                size_t count);
    void (*filtered_out)(struct consumer *consumer, struct worker *worker,
                         const struct resolved_sample *resolved);
    /* Spans, marks and the like come here, with no stack, and never to sample(). */
    void (*synthetic)(struct consumer *consumer, struct worker *worker,
                      const struct resolved_sample *resolved, const struct synthetic *synthetic);
    void (*record)(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                   const struct record *record);
    bool (*batch_done)(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                       struct error *err);
    void (*worker_done)(struct consumer *consumer, struct worker *worker); /* even after a failure */
};

struct source {
    /* Runs on each worker's thread, and hands it batches until there are no more. */
    bool (*feed)(struct source *source, struct worker *worker, struct error *err);

    /* Makes every feed() return soon, because one has failed. May be NULL. */
    void (*interrupt)(struct source *source);
};

/* See worker_write_in_turn(). */
struct left_text {
    struct buffer text;
    uint64_t sequence;
    bool is_waiting;
};

struct pipeline {
    struct source *source;
    struct consumer *consumer;
    struct model *model;
    const struct filter *filter; /* may be NULL */
    unsigned jobs;
    enum granularity granularity; /* the consumer's, where the source allows it */
    const struct arch *arch;      /* of the stack copies; NULL if they cannot be unwound */
    const char *tags, *host;      /* of the recording; either may be NULL */

    /* The rest starts as zeros. */
    atomic_bool failed;
    atomic_bool any_taken; /* once it has run: whether there is a filter that kept something */
    pthread_mutex_t lock;
    pthread_cond_t turn_changed;
    uint64_t turn;
    struct left_text *left; /* by worker */
    struct error error;
};

struct worker {
    struct pipeline *pipeline;
    unsigned index;
    bool wants_spans, any_taken;
    struct locator locator;
    struct sample sample;
    struct resolved_sample resolved;
    struct stack stack;
    uint64_t lost;          /* the sum of the LOST records that it has seen */
    struct buffer verdicts; /* whether the filter takes a frame, by its id */
    struct map tags;        /* of each process, by the serial number of its arguments */
};

static inline bool pipeline_wants_spans(const struct pipeline *pipeline)
{
    return pipeline->consumer->wants_spans || (pipeline->filter && pipeline->filter->spans.count);
}

/* Runs the workers, the first of them on this thread, until the source ends or one fails. */
bool pipeline_run(struct pipeline *pipeline, struct error *err);

/* For sources. */
bool worker_take_batch(struct worker *worker, const struct batch *batch, struct error *err);
void worker_take_resolved_sample(struct worker *worker, const struct resolved_sample *resolved);
bool worker_finish_batch(struct worker *worker, const struct batch *batch, struct error *err);

/* Sets the error for a record of a batch that is too short for its fields. */
bool batch_fail(const struct batch *batch, const struct record *record, struct error *err);

/* The time at which the model knows a record. */
static inline uint64_t batch_time_of(const struct batch *batch, const struct record *record,
                                     uint64_t timestamp)
{
    return batch->by_position ? batch->position + (uint64_t)(record->bytes.data - batch->records.data)
                              : timestamp;
}
