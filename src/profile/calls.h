/*
 * Stacks of named functions, from one profile or from two that are to be compared.
 *
 * Everything is copied, so a profile can be closed once it has been added. One thread at a time.
 */
#pragma once

#include "profile/sites.h"

/* The flame page knows these numbers. */
enum function_kind {
    FUNCTION_PROGRAM,
    FUNCTION_LIBRARY,
    FUNCTION_KERNEL,
    FUNCTION_WAITING, /* the last frame of a wait, which says what kind it was */
    FUNCTION_OTHER,   /* not code: a process, or the missing part of a stack */
};

/* Equal strings have equal pointers. It has no padding. */
struct function {
    const char *name;
    const char *object; /* or "" */
    uint32_t kind;
    uint16_t inlined;
    uint16_t nameless; /* the name is made up from its object, and perhaps its address */
};

struct call_thread {
    const char *name; /* or NULL */
    int32_t pid, tid;
};

enum side {
    SIDE_NEW, /* also the only one */
    SIDE_OLD,
    SIDES
};

struct call_stack {
    uint32_t *functions; /* the outermost first; there is at least one */
    uint32_t depth;
    uint32_t own; /* the function whose self time this is: as in a report, never an inlined one */
    uint32_t thread;
    uint32_t run; /* within its side */
    uint8_t side;
    bool waiting;
    struct counts counts;
};

enum calls_unit {
    UNIT_NANOSECONDS,
    UNIT_EVENTS,
    UNIT_SAMPLES, /* the input does not say what a sample stands for */
};

struct calls_side {
    const char *name, *event; /* the name is NULL if the side was not added */
    struct perf_event_attr attr;
    enum calls_unit unit;
    bool wall; /* time includes waits, each counted as the samples that would have fallen in it */
    struct counts counts;
    uint64_t lost;
    uint32_t runs, files;  /* `files` is 0 unless they were sorted into runs */
    const char *empty_run; /* a file of a run without samples, if the side has several runs; or NULL */
};

struct calls {
    struct table texts;
    struct table functions;           /* keyed by struct function */
    struct table threads;             /* keyed by struct call_thread */
    VECTOR(struct call_stack) stacks; /* those of each run are together */
    struct calls_side sides[SIDES];
    struct arena arena;
};

struct calls_source {
    const struct profile *profile; /* with its frames named */
    const struct events *events;
    const bool *chosen; /* by event: whether to include it */
    const char *name;
    uint64_t lost;

    /* Both are NULL if it is all one run. */
    const struct table *run_of_file; /* a uint32_t for each file in the profile's contexts */
    const string_vector *run_names;
};

/* All zeros is an empty set. */
void calls_add(struct calls *calls, enum side side, const struct calls_source *source);
void calls_free(struct calls *calls);

/* If the stacks come from processes of several names, puts each under a frame with its thread's name. */
void calls_root_in_processes(struct calls *calls);

/*
 * Replaces each function with the one at its index in `replacements`, or with itself if that is NULL. Equal
 * ones merge, and they are then numbered in order of name.
 */
void calls_renumber(struct calls *calls, const struct function *replacements);

const char *calls_text(struct calls *calls, const char *text);

/* How an amount varies from run to run. All zeros is no amount. */
struct spread {
    double sums[SIDES], squares[SIDES]; /* of the runs' amounts */
    double in_run;                      /* the amount of the latest run */
    uint32_t run, side;
};

/* Stacks must come in their order in the set. */
static inline void spread_add(struct spread *spread, const struct call_stack *stack)
{
    double weight = (double)stack->counts.period;
    double before = spread->run == stack->run && spread->side == stack->side ? spread->in_run : 0;
    spread->sums[stack->side] += weight;
    spread->squares[stack->side] += weight * (weight + 2 * before);
    spread->in_run = before + weight;
    spread->run = stack->run;
    spread->side = stack->side;
}

struct function_sum {
    struct counts self, total;
    const struct call_stack *last_stack;
};

/* Adds a stack to the sums, which are by function. A function that recurs counts once. */
void calls_sum(const struct call_stack *stack, struct function_sum *sums);

struct function_spread {
    struct spread self, total;
    const struct call_stack *last_stack;
};

/* The spread of each function, over all threads. The caller frees it. */
struct function_spread *calls_spread(const struct calls *calls);

static inline const struct function *calls_function(const struct calls *calls, size_t id)
{
    return table_key(&calls->functions, table_at(&calls->functions, id));
}

static inline const struct call_thread *calls_thread(const struct calls *calls, size_t id)
{
    return table_key(&calls->threads, table_at(&calls->threads, id));
}

static inline bool calls_are_compared(const struct calls *calls)
{
    return calls->sides[SIDE_OLD].name != NULL;
}

static inline bool calls_have_several_runs(const struct calls *calls)
{
    return calls->sides[SIDE_OLD].runs > 1 || calls->sides[SIDE_NEW].runs > 1;
}

/* Sums can only be compared if they are of equally many runs. */
static inline bool calls_compare_means(const struct calls *calls)
{
    return calls_are_compared(calls) && calls->sides[SIDE_OLD].runs != calls->sides[SIDE_NEW].runs;
}

/* What a side's weights are divided by to be compared. */
static inline uint32_t calls_divisor(const struct calls *calls, enum side side)
{
    return calls_compare_means(calls) ? calls->sides[side].runs : 1;
}
