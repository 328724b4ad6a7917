/*
 * Proof that a thread has not moved on since its sample, for a reader that has preempted it on its own CPU.
 *
 * The reader must have got the CPU as soon as the sample woke it, so that only the kernel ran in between, and
 * must have kept it since. The thread must still be waiting for that CPU, and the top of its stack must be
 * what was sampled. One reader owns each of these structs.
 */
#pragma once

#include "event/sample.h"

#include <sched.h>

#define STANDSTILL_FILES 8

struct standstill {
    int cpu, schedstat;
    uint64_t wakeups, least_delay;
    uint64_t rests_since, run_delay; /* when the reader last went to sleep */
    long switches;                   /* of the reader, when it woke */

    /* Opening a thread's stat file takes three times as long as reading it. */
    struct stat_file {
        int32_t tid; /* or 0 if none is open */
        int fd;
    } files[STANDSTILL_FILES];
};

/* Pins the calling thread to the CPU, and has the scheduler run it as soon as it wakes. */
bool standstill_open(struct standstill *standstill, int cpu);
void standstill_close(struct standstill *standstill);

/* Call this just before waiting for a sample's signal. */
void standstill_rest(struct standstill *standstill, uint64_t now);

/* Call this on waking, with the sample's time. Returns whether the reader came soon enough. */
bool standstill_begin(struct standstill *standstill, uint64_t sampled, uint64_t woke);

/* Call this after the last read. `stack_pointer` is where the sample's copy of the stack starts. */
bool standstill_prove(struct standstill *standstill, const struct sample *sample, uint64_t stack_pointer);
