/* The consumer of branch samples for profiles. It counts each sample for every binary that it touches. */
#pragma once

#include "pgo/counts.h"
#include "pgo/tally_sum.h"
#include "pipeline/branches.h"

/* How a sample was counted for one binary, or why it was dropped. */
enum sample_class {
    COUNTED_BY_ADDRESS,
    COUNTED_BY_BRANCHES,
    COUNTED_WITH_STACK,
    DROPPED_BAD_STACK,
    DROPPED_BY_FILTER,
    DROPPED_OTHER_EVENT,
    DROPPED_OUTSIDE,
    SAMPLE_CLASSES,
};

/* What the inputs held for one binary. */
struct collector_stats {
    uint64_t samples[SAMPLE_CLASSES], total;
    enum sample_class best;      /* the way of counting that its profile is made from */
    uint64_t used;               /* the samples that can be counted in that way */
    bool mapped;                 /* some process mapped it */
    bool lacked_mappings;        /* some samples came before any mapping */
    struct build_id other_build; /* of a mapped file that has its name */
    uint32_t depth;              /* the calls that stacks were cut to, or TALLY_WHOLE_STACKS */
    bool has_overlap;
    double overlap; /* see halves_overlap() */
};

/* The tally_size() beyond which a binary's contexts are merged. */
#define COLLECTOR_MAX_SIZE 2000000

struct branch_consumer *collector_new(struct pgo_binary *binaries, size_t count, unsigned jobs,
                                      size_t max_size);
void collector_free(struct branch_consumer *consumer);

/*
 * For a collector of one binary, these add what was counted elsewhere: a range or a branch between two
 * offsets in its file, and the number of samples that those came from.
 */
void collector_add_pair(struct branch_consumer *consumer, enum counter_kind kind, uint64_t from, uint64_t to,
                        uint64_t count);
void collector_add_samples(struct branch_consumer *consumer, uint64_t count);

/* Call this after each input, even one that failed. */
void collector_end_input(struct branch_consumer *consumer);

/* Moves the workers' counts for one of the binaries into `counts`. */
struct collector_stats collector_sum(struct branch_consumer *consumer, size_t index,
                                     const struct pgo_options *options, struct pgo_counts *counts);
