/*
 * A flat profile of one event with one side, or with two that are to be compared. Each sample's labels say
 * which side and which run it is of. One thread at a time.
 */
#pragma once

#include "event/event.h"
#include "profile/profile.h"

/* The flame page knows these numbers. */
enum function_kind {
    FUNCTION_PROGRAM,
    FUNCTION_LIBRARY,
    FUNCTION_KERNEL,
    FUNCTION_PYTHON,
    FUNCTION_JAVA,
    FUNCTION_JAVASCRIPT,
    FUNCTION_WAITING, /* the last frame of a wait, which says what kind it was */
    FUNCTION_OTHER,   /* not code: a process, or the missing part of a stack */
};

/* Whether it is the program's own code, in whichever language. */
static inline bool function_kind_is_own(enum function_kind kind)
{
    return kind == FUNCTION_PROGRAM || (kind >= FUNCTION_PYTHON && kind <= FUNCTION_JAVASCRIPT);
}

enum side {
    SIDE_NEW, /* also the only one */
    SIDE_OLD,
    SIDES
};

enum weight_unit {
    UNIT_NANOSECONDS,
    UNIT_EVENTS,
    UNIT_SAMPLES, /* the input does not say what a sample stands for */
};

struct comparison_side {
    const char *name, *event; /* the name is NULL if the side was not added */
    const char *weight;       /* as in struct event */
    struct perf_event_attr attr;
    enum weight_unit unit;
    bool wall; /* time includes waits, each counted as the samples that would have fallen in it */
    struct counts counts;
    counts_vector runs;
    struct weight_sizes sizes;
    uint64_t lost;
    uint32_t files;        /* 0 unless they were sorted into runs */
    const char *empty_run; /* a file of a run without samples, if the side has several runs; or NULL */
};

/* All zeros has no side yet. Every function has a name, and an object or "". */
struct comparison {
    struct profile profile; /* the samples of each run are together */
    struct comparison_side sides[SIDES];

    /* For the owner to set first. */
    bool has_two_sides;
    bool keeps_lines, keeps_cmdlines; /* for an only side; see struct flattening for the first */
};

struct side_source {
    const struct event *event; /* NULL if there is none */
    const bool *chosen;        /* by event: whether to include it */
    const char *name;
    uint64_t lost;

    /* Both are NULL if it is all one run. */
    const struct table *run_of_file; /* a uint32_t for each file in the profile's labels */
    const string_vector *run_names;
};

/*
 * Takes the profile over, leaving it empty. An only side from processes of several names has each stack put
 * under a frame with its thread's name.
 */
void comparison_add(struct comparison *comparison, enum side side, struct profile *profile,
                    const struct side_source *source);
void comparison_free(struct comparison *comparison);

/* Adds up each side and each run again, after their weights have changed. */
void comparison_recount(struct comparison *comparison);

/* How an amount varies from run to run. All zeros is no amount. */
struct spread {
    double sums[SIDES], squares[SIDES];
};

static inline void spread_add_run(struct spread *spread, enum side side, uint64_t amount)
{
    spread->sums[side] += (double)amount;
    spread->squares[side] += (double)amount * (double)amount;
}

struct side_sums {
    struct counts counts[SIDES];
    struct spread spread;
};

struct function_sums {
    struct side_sums self, total;
};

/* The sums of each function, over all threads. The caller frees them. */
struct function_sums *comparison_sum_functions(const struct comparison *comparison);

static inline uint32_t comparison_runs(const struct comparison *comparison, enum side side)
{
    return (uint32_t)comparison->sides[side].runs.count;
}

static inline bool comparison_has_several_runs(const struct comparison *comparison)
{
    return comparison_runs(comparison, SIDE_OLD) > 1 || comparison_runs(comparison, SIDE_NEW) > 1;
}

/* Sums can only be compared if they are of equally many runs. */
static inline bool comparison_is_of_means(const struct comparison *comparison)
{
    return comparison->has_two_sides &&
           comparison_runs(comparison, SIDE_OLD) != comparison_runs(comparison, SIDE_NEW);
}

/* What a side's weights are divided by to be compared. */
static inline uint32_t comparison_divisor(const struct comparison *comparison, enum side side)
{
    return comparison_is_of_means(comparison) ? comparison_runs(comparison, side) : 1;
}
