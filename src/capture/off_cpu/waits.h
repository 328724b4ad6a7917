/*
 * Turns context switches, wake-ups and stacks into off-CPU samples, called waits. One thread at a time.
 *
 * The events come from many rings, in any order. They are held until all before some time have come.
 */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "event/wait.h"

/* Leaves a wait's other fields room in its record. */
#define WAITS_CALLCHAIN_ROOM (ABI_LARGEST_RECORD - 256)

/* A callchain, shared by the events and threads that refer to it. */
struct callchain;

/*
 * `words` starts with their count, as stack_encode() writes them. A preempted thread's sample has the first
 * address as its own, and a blocked one's the second. Both are in user code, or 0.
 */
struct callchain *callchain_new(struct bytes words, uint64_t ip, uint64_t blocked_ip);

/* Events with one timestamp are taken in this order. */
enum task_event_kind {
    TASK_BIRTH, /* a fork or an exec */
    TASK_SWITCH_IN,
    TASK_TICK,   /* a sample of user code; or `lost_ticks` of them that had no room */
    TASK_STACK,  /* just before a switch out */
    TASK_WAKING, /* `tid` is the tracepoints' */
    TASK_SWITCH_OUT,
    TASK_REMOTE_STACK, /* it was blocked at some time from `began` on; perhaps with its stack */
    TASK_AWAKE,        /* it was not blocked when sampling began */
    TASK_EXIT,
};

struct waker {
    int32_t tid;
    char name[20];
};

struct task_event {
    uint64_t time;
    enum task_event_kind kind;
    int32_t pid, tid, cpu;
    struct callchain *chain; /* owned; may be NULL */
    union {
        bool preempted;     /* OUT */
        bool is_exec;       /* BIRTH */
        int32_t traced_tid; /* STACK: the tracepoints' number for it, if a pid namespace makes that differ */
        uint64_t lost_ticks;
        uint64_t began;
        struct waker waker;
    };
    bool is_partial; /* STACK: a remote read would give a better user part */
};

struct waits {
    uint64_t id;          /* of the samples' event */
    uint64_t since;       /* when sampling began */
    uint64_t longest;     /* a wait that has lasted so long is written, and goes on as another */
    uint64_t tick_period; /* or 0 if the kernel's time is sampled, and there are no ticks */
    bool renumbered;      /* tracepoints know threads by other numbers */

    /* The rest starts as zeros. */
    VECTOR(struct task_event) events;
    struct map threads, by_traced_tid, processes;
    int_vector unread; /* threads that have blocked since their stacks were read, oldest first */
    uint64_t flushed_at;
    bool is_muted;
    struct buffer samples; /* for the caller to take */
};

void waits_free(struct waits *waits);

static inline void waits_add(struct waits *waits, struct task_event event)
{
    vector_push(&waits->events, event);
}

/* Takes the events before a time, and appends a sample for each wait that they end. */
void waits_advance(struct waits *waits, uint64_t before);

/* From this time on, until it is called again, no time is written. Threads are still followed. */
void waits_mute(struct waits *waits, uint64_t time, bool muted);

/* Ends the waits that still go on. */
void waits_finish(struct waits *waits, uint64_t time);

/* Gives the next thread whose stack is worth reading remotely. Returns false if there is none. */
bool waits_next_unread(struct waits *waits, int32_t *pid, int32_t *tid);
