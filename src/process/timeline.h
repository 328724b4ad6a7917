/* What each thread or process was like over time. The model's lock guards all of this. */
#pragma once

#include "process/cmdline.h"
#include "process/space.h"

/*
 * A thread's version has a name, a pid and a birth. A process's has a birth, its parent's pid, its arguments,
 * an address space and its serial number. A version of a thread's spans has the innermost.
 */
struct version {
    uint64_t from;
    const char *comm;
    int32_t pid;
    struct space *space;
    struct cmdline *cmdline; /* or NULL */
    uint64_t serial;
    union {
        uint64_t born; /* at its fork or its latest exec */
        const struct span *span;
    };
};

struct timeline {
    VECTOR(struct version) versions; /* never empty */
    uint64_t ended;                  /* when it exited, or 0 */
    uint32_t threads;                /* of a process: how many are known to be alive */
};

struct timeline_change {
    uint64_t time;
    int32_t id;
};

/* Changes in time order, waiting for the horizon to pass them. */
typedef VECTOR(struct timeline_change) change_queue;

/* All zeros is an empty set. */
struct timelines {
    struct map by_id;
    change_queue superseded, ended;
};

static inline struct timeline *timelines_get(const struct timelines *timelines, int32_t id)
{
    return map_get(&timelines->by_id, (uint32_t)id);
}

/* The latest version, or one of all zeros. */
struct version timelines_latest(const struct timelines *timelines, int32_t id);

/* The version at `time`, or one of all zeros. Narrows [*from, *until) to the times when it holds. */
struct version timelines_at(const struct timelines *timelines, int32_t id, uint64_t time, uint64_t *from,
                            uint64_t *until);

/* Takes over the version's space and arguments. One that is dated before the latest replaces the latest. */
struct timeline *timelines_push(struct timelines *timelines, int32_t id, struct version version);

void timelines_end(struct timelines *timelines, int32_t id, uint64_t time);

/* Frees what no sample at or after `horizon` can need. */
void timelines_retire(struct timelines *timelines, uint64_t horizon);

void timelines_free(struct timelines *timelines);
