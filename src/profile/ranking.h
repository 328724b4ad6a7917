/* A ledger summed by subject: the hottest functions, libraries or tasks, and a function's neighbours. */
#pragma once

#include "profile/ledger.h"

/* Which samples count. A subject that is SUBJECT_NONE lets all through. */
struct ranking_scope {
    uint32_t event;
    uint32_t task;     /* a command, a process or a thread; shares are of its samples */
    uint32_t library;  /* functions of others are left out, and a task counts only its time in this one */
    uint32_t function; /* only stacks that pass through it */
};

struct rank {
    uint32_t id;
    const struct ledger_subject *subject;
    struct weight self, total;

    /* The command that ran it. If several did, and one has most of the weight, it is that one. */
    uint32_t command;
    bool several_commands;
    double lead;
    size_t last_stack;
};

enum ranking_order {
    RANKING_BY_SELF,
    RANKING_BY_TOTAL,
    RANKING_BY_NAME,
    RANKING_ORDERS,
};

/* All zeros is an empty ranking. It is valid while the ledger is. */
struct ranking {
    VECTOR(struct rank) ranks;
    struct weight of_task, of_event;
};

/* These replace what was there, and leave it unsorted. */
void ranking_of_kind(struct ranking *ranking, const struct ledger *ledger, struct ranking_scope scope,
                     enum subject_kind kind);

/* What called the scope's function, or what it called. Their weights are those of these calls alone. */
void ranking_of_neighbours(struct ranking *ranking, const struct ledger *ledger, struct ranking_scope scope,
                           bool callers);

void ranking_sort(struct ranking *ranking, enum ranking_order order);
void ranking_free(struct ranking *ranking);

static inline double ranking_share(const struct ranking *ranking, struct weight weight)
{
    return ranking->of_task.period > 0 ? weight.period / ranking->of_task.period : 0;
}
