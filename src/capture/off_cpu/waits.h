/*
 * From the moments at which threads leave and regain a CPU to wait samples. One thread at a time.
 *
 * Moments come from many rings, in any order. They are held until all before some time are known to have
 * come.
 */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "event/wait.h"

/* A callchain, shared by the moments and threads that refer to it. */
struct chain;

/*
 * `words` starts with their count, as stack_encode() writes them. A preempted thread's sample has the first
 * address as its own, and a blocked one's the second. Both are in user code, or 0.
 */
struct chain *chain_new(struct bytes words, uint64_t ip, uint64_t blocked_ip);

/* Moments at one time are taken in this order. */
enum moment_kind {
    MOMENT_BIRTH, /* a fork or an exec */
    MOMENT_IN,
    MOMENT_TICK,   /* a sample of user code; or `lost_ticks` of them that had no room */
    MOMENT_STACK,  /* just before a switch out */
    MOMENT_WAKING, /* `tid` is the tracepoints' */
    MOMENT_OUT,
    MOMENT_REMOTE_STACK, /* it was blocked at some time from `began` on; perhaps with its stack */
    MOMENT_AWAKE,        /* it was not blocked when sampling began */
    MOMENT_EXIT,
};

struct waker {
    int32_t tid;
    char name[20];
};

struct moment {
    uint64_t time;
    enum moment_kind kind;
    int32_t pid, tid, cpu;
    struct chain *chain; /* owned; may be NULL */
    union {
        bool preempted;     /* OUT */
        bool is_exec;       /* BIRTH */
        int32_t traced_tid; /* STACK: the tracepoints' number for it, if a pid namespace makes that differ */
        uint64_t lost_ticks;
        uint64_t began;
        struct waker waker;
    };
};

struct waits {
    uint64_t id;          /* of the samples' event */
    uint64_t since;       /* when sampling began */
    uint64_t longest;     /* a wait that has lasted so long is written, and goes on as another */
    uint64_t tick_period; /* or 0 if the kernel's time is sampled, and there are no ticks */
    bool renumbered;      /* tracepoints know threads by other numbers */

    /* The rest starts as zeros. */
    VECTOR(struct moment) moments;
    struct map threads, by_traced_tid, processes;
    int_vector curious; /* threads that have blocked since the last look at them, oldest first */
    uint64_t swept_at;
    struct buffer samples; /* for the caller to take */
};

void waits_free(struct waits *waits);

static inline void waits_add(struct waits *waits, struct moment moment)
{
    vector_push(&waits->moments, moment);
}

/* Takes the moments before a time, and appends a sample for each wait that they end. */
void waits_settle(struct waits *waits, uint64_t before);

/* Ends the waits that still go on. */
void waits_finish(struct waits *waits, uint64_t time);

/* Gives the next thread whose stack is worth reading remotely. Returns false if there is none. */
bool waits_take_curious(struct waits *waits, int32_t *pid, int32_t *tid);
