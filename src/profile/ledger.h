/*
 * Stacks of named functions, with weights that can fade: what the browser shows.
 *
 * A ledger owns all its names, so it outlasts the process model that they came from. One thread at a time.
 */
#pragma once

#include "base/buffer.h"
#include "profile/sites.h"

/* What time can be charged to. */
enum subject_kind {
    SUBJECT_FUNCTION,
    SUBJECT_LIBRARY,
    SUBJECT_COMMAND,
    SUBJECT_PROCESS,
    SUBJECT_THREAD,
    SUBJECT_KINDS,
};

/* Subjects are known by number, and none has this one. */
#define SUBJECT_NONE 0

struct ledger_subject {
    enum subject_kind kind;
    const char *name;
    uint64_t number; /* a pid, a tid, or an address that tells functions of one name apart */
    bool in_kernel, inlined;
    uint32_t part_of[SUBJECT_KINDS]; /* itself, a function's library, and a thread's command and process */
};

struct weight {
    double samples, period;
};

struct ledger {
    struct table texts, subjects, stacks;
    struct buffer scratch;
};

struct ledger_stack {
    struct weight weight;
    uint32_t event;
    uint32_t thread; /* SUBJECT_NONE for what filters left out, which only counts towards the whole */
    uint32_t leaf;   /* the real function that the sample fell in */
    size_t depth;
    const uint32_t *functions; /* the innermost first */
};

void ledger_open(struct ledger *ledger);
void ledger_close(struct ledger *ledger);

/* A library's code that has no name counts as one function. */
uint32_t ledger_function(struct ledger *ledger, const struct site *site);
uint32_t ledger_thread(struct ledger *ledger, int32_t pid, int32_t tid, const char *comm);
void ledger_add(struct ledger *ledger, const struct ledger_stack *stack);

/* The profile tells threads and their names apart, and its frames have been named. */
void ledger_add_profile(struct ledger *ledger, const struct profile *profile, bool with_inlines);

/* Multiplies every weight, and forgets the stacks that have faded away. */
void ledger_fade(struct ledger *ledger, double factor);

/* Subjects are never removed. To be rid of unused ones, copy the stacks, and the subjects still wanted. */
void ledger_copy_stacks(struct ledger *to, const struct ledger *from);
uint32_t ledger_copy_subject(struct ledger *to, const struct ledger *from, uint32_t id);

static inline const struct ledger_subject *ledger_subject(const struct ledger *ledger, uint32_t id)
{
    return table_at(&ledger->subjects, id);
}

/* One that has faded away has no weight. */
static inline struct ledger_stack ledger_stack(const struct ledger *ledger, size_t index)
{
    const struct weight *weight = table_at(&ledger->stacks, index);
    const uint32_t *key = table_key(&ledger->stacks, weight);
    return (struct ledger_stack){*weight, key[0], key[1], key[2], table_key_size(weight) / sizeof *key - 3,
                                 key + 3};
}

static inline struct weight weight_of(struct counts counts)
{
    return (struct weight){(double)counts.samples, (double)counts.period};
}

static inline void weight_add(struct weight *sum, struct weight more)
{
    sum->samples += more.samples;
    sum->period += more.period;
}
