/*
 * Synthesizes the FORK, COMM and MMAP2 records that describe a thread. Records already emitted are skipped.
 * One thread at a time.
 */
#pragma once

#include "event/event.h"
#include "process/thread_snapshot.h"

struct synthesizer {
    struct sideband_stamp stamp;
    struct map threads, processes; /* the snapshot that each was last described from */
    const struct thread_snapshot *kernel;
};

void synthesizer_open(struct synthesizer *synthesizer, const struct events *events);

/* Appends records dated `time`, which must not go back. The snapshot must outlive the synthesizer. */
void synthesize_thread(struct synthesizer *synthesizer, const struct thread_snapshot *thread_snapshot,
                       uint64_t time, struct buffer *out);

void synthesizer_free(struct synthesizer *synthesizer);
