/*
 * The tasks and CPUs whose intervals count, where the records are of more than those. One thread at a time.
 *
 * It follows the side-band, so a process brings its threads and its children.
 */
#pragma once

#include "base/map.h"
#include "latency/tracepoint_schema.h"

/* All zeros is everything. */
struct scope {
    int_vector cpus;
    bool has_tasks;
    struct map processes; /* until their first threads exit */
    struct map threads;   /* each points to the map above if what it starts counts too */
    int32_t command;      /* awaited, or 0 */

    bool in_namespace;
    struct map local_ids; /* by the scheduler's id */
};

/* An empty list of CPUs, or two of tasks, is all of them. */
void scope_choose(struct scope *scope, const int_vector *pids, const int_vector *tids,
                  const int_vector *cpus);

/* Chooses a process from when it runs its program. A pid of 0 changes nothing. */
void scope_await_command(struct scope *scope, int32_t pid);
void scope_free(struct scope *scope);

/* Takes a record of one of SIDEBAND_TYPES. */
void scope_follow(struct scope *scope, const struct record *record);

/* Takes every tracepoint's sample. In a pid namespace, these show which of the scheduler's ids is whose. */
void scope_learn(struct scope *scope, const struct hit *hit);

/* The thread id that other records use for a task of the scheduler's, or -1 if that is not known. */
int32_t scope_local_id(const struct scope *scope, int32_t id);

/* Whether it had tasks, and all have exited. */
static inline bool scope_has_ended(const struct scope *scope)
{
    return scope->has_tasks && !scope->command && !scope->threads.count;
}

bool scope_has(const struct scope *scope, const struct instant *instant);
