/*
 * Proof that a thread has not moved on since its sample, for a reader that has preempted it on its own CPU.
 *
 * The reader must have woken so soon after the sample that only the kernel ran in between, and must have kept
 * the CPU since. The thread must still be waiting for that CPU, and the top of its stack must be what was
 * sampled. One reader owns each of these structs.
 */
#pragma once

#include "event/sample.h"

#include <sched.h>

#define STANDSTILL_FILES 8

struct standstill {
    int cpu;
    uint64_t wakeups, least_delay;
    long switches; /* of the reader, when it woke */

    /* Opening a thread's stat file takes three times as long as reading it. */
    struct stat_file {
        int32_t tid; /* or 0 if none is open */
        int fd;
    } files[STANDSTILL_FILES];
};

/* Pins the calling thread to the CPU, and has the scheduler run it as soon as it wakes. */
bool standstill_open(struct standstill *standstill, int cpu);
void standstill_close(struct standstill *standstill);

/* Call this on waking, with the time since the sample. Returns whether that is soon enough. */
bool standstill_begin(struct standstill *standstill, uint64_t delay);

/* Call this after the last read. `stack_pointer` is where the sample's copy of the stack starts. */
bool standstill_prove(struct standstill *standstill, const struct sample *sample, uint64_t stack_pointer);
