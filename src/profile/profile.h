/*
 * The one model of named stacks, which every view, export and comparison reads. It is shaped like pprof's:
 * a sample has labels, counts and a stack of locations, and a location has the calls that were inlined at it.
 *
 * A profile owns its strings, and equal ones have equal pointers. One thread at a time may change it, except
 * that each shard can be filled by a thread of its own.
 */
#pragma once

#include "base/buffer.h"
#include "profile/clock_rate.h"
#include "profile/shard.h"
#include "profile/wall.h"

#define NO_ID UINT32_MAX

/* The function that stands for the missing part of a stack. */
#define PROFILE_TRUNCATED "[truncated]"

/* What a profile tells apart, besides the event and the place where the sample fell. */
enum profile_detail {
    PROFILE_STACKS = 1 << 0,
    PROFILE_INLINES = 1 << 1,
    PROFILE_LINES = 1 << 2,
    PROFILE_COMM = 1 << 3,
    PROFILE_PID = 1 << 4,
    PROFILE_TID = 1 << 5,
    PROFILE_CPU = 1 << 6,
    PROFILE_BRANCHES = 1 << 7, /* count each taken branch in place of its sample */
    PROFILE_PREDICTION = 1 << 8,
    PROFILE_DATA_ADDRESS = 1 << 9,
    PROFILE_DATA_SOURCE = 1 << 10,
    PROFILE_SPAN = 1 << 11,
    PROFILE_STATE = 1 << 12, /* running, blocked or preempted */
    PROFILE_WAKER = 1 << 13,
    PROFILE_HOST = 1 << 14,
    PROFILE_FILE = 1 << 15,
    PROFILE_CLOCK_RATES = 1 << 16, /* measure how fast cycles passed */
    PROFILE_TIME = 1 << 17,        /* in buckets; a wait is shared among those that it spans */
    PROFILE_CMDLINE = 1 << 18,
    PROFILE_FIELDS = 1 << 19, /* of tracepoints: see profile/event_fields.h */
    PROFILE_WEIGHT = 1 << 20, /* one of those stands in for the period */
    PROFILE_TAGS = 1 << 21,   /* see base/tags.h */
};

/* It has no padding, so that it can be a table's key. */
struct function {
    const char *name;   /* NULL if there is none, and then `address` stands in */
    const char *object; /* its short name */

    /* These tell apart functions of one name, such as C++ overloads. An inlined function has neither. */
    uint64_t address;
    uint32_t binary; /* its object's index, plus one */

    bool in_kernel, inlined;
    bool range_only; /* its name is made up */
    uint8_t kind;    /* in a comparison, an enum function_kind */
};

struct call {
    const char *file; /* NULL if unknown */
    uint32_t line, function;
};

/* An address in code. In a flat profile, location N is just function N. */
struct location {
    struct object *object; /* NULL if it has no address; it belongs to the input's process model */
    uint64_t offset;
    uint64_t into_function, function_size;
    uint32_t function;               /* the one that the others were inlined into */
    uint32_t first_call, call_count; /* the innermost first */
    bool is_return;                  /* it stands for the call instruction just before it */
};

enum prediction {
    PREDICTION_UNKNOWN,
    PREDICTION_RIGHT,
    PREDICTION_WRONG
};

/* The locations that labels can hold. */
enum label_place {
    LABEL_FROM,
    LABEL_TO,
    LABEL_DATA,
    LABEL_PLACES
};

#define LABEL_FIELDS 4

/* What was not asked for is zero. It has no padding. */
struct labels {
    union {
        struct {
            const char *host, *file, *comm, *span, *waker, *cmdline, *tags;
            const char *fields[LABEL_FIELDS]; /* as event_fields_add_label() writes them */
        };
        const char *texts[7 + LABEL_FIELDS];
    };
    uint64_t data_source;
    uint64_t time; /* nanoseconds from the buckets' origin to the start of its own */
    uint32_t event;
    int32_t pid, tid, cpu;
    uint32_t places[LABEL_PLACES];
    uint16_t prediction;
    uint16_t state;     /* an enum wait_state: not 0 if the thread was waiting */
    uint32_t side, run; /* in a comparison */
};

typedef VECTOR(struct counts) counts_vector;

/* Adds to one item, growing the vector to reach it. */
void counts_add_at(counts_vector *vector, size_t index, struct counts more);

static inline double counts_share(struct counts part, struct counts whole)
{
    return whole.period ? (double)part.period / (double)whole.period : 0;
}

/* How large single samples are, which their sums by stack do not tell. */
struct weight_sizes {
    double squares, max;
};

static inline void weight_sizes_add(struct weight_sizes *sum, struct weight_sizes more)
{
    sum->squares += more.squares;
    sum->max = MAX(sum->max, more.max);
}

struct profile {
    struct table strings, functions, labels;
    VECTOR(struct location) locations;
    VECTOR(struct call) calls;
    VECTOR(struct profile_sample *) samples; /* as of profile_collect() */
    counts_vector filtered_out;              /* by event */
    struct wall_tally wall;
    struct weight_sizes sizes; /* zeros without PROFILE_WEIGHT */
    clock_rate_vector clock_rates;
    const char *cuts; /* where stacks were cut short; NULL if few were, and in a sum of profiles */

    struct sample_set *set;
    struct profile_shard *shards;
    unsigned jobs; /* the number of shards, and of threads that an operation may use */
};

void profile_open(struct profile *profile, unsigned jobs);
void profile_close(struct profile *profile);

/* These intern what they are given, with its strings. */
const char *profile_string(struct profile *profile, const char *text);
uint32_t profile_add_function(struct profile *profile, struct function function);
uint32_t profile_add_labels(struct profile *profile, struct labels labels);

/* Appends a location, whose calls are those from its `first_call` to the last. */
uint32_t profile_add_location(struct profile *profile, struct location location);

/* For a flat profile: interns a function, and the location that it is. */
uint32_t profile_add_flat(struct profile *profile, struct function function);

/* Lists the samples that have been added to the shards. */
void profile_collect(struct profile *profile);

/* The same, and frees the memory that only serves to add more. */
void profile_finish(struct profile *profile);

static inline const struct function *profile_function(const struct profile *profile, size_t id)
{
    return table_key(&profile->functions, table_at(&profile->functions, id));
}

static inline const struct labels *profile_labels(const struct profile *profile, size_t id)
{
    return table_key(&profile->labels, table_at(&profile->labels, id));
}

/* Where self time goes: as in perf, to the function that is not inlined, but at the innermost line. */
static inline struct call profile_leaf_call(const struct profile *profile, const struct location *location)
{
    struct call call = location->call_count ? profile->calls.items[location->first_call] : (struct call){0};
    call.function = location->function;
    return call;
}

/* Adds a function's name, or else that of its object in brackets. This is untrusted text. */
void profile_add_name(struct buffer *out, const char *function, const char *object);
