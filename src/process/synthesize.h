/*
 * Synthesizes the FORK, COMM and MMAP2 records that describe a thread. Records already emitted are skipped.
 * One thread at a time.
 */
#pragma once

#include "event/event.h"
#include "process/thread_snapshot.h"

/* All zeros but for the stamp, which is events_sideband_stamp(), is ready for use. */
struct synthesizer {
    struct sideband_stamp stamp;
    struct buffer *out;
    struct map threads, processes; /* the snapshot that each was last described from */
    const struct task *kernel;
};

/* Appends records dated `time`, which must not go back. The snapshot must outlive the synthesizer. */
void synthesize_thread(struct synthesizer *synthesizer, const struct thread_snapshot *thread, uint64_t time,
                       struct buffer *out);

/* The record of a mapping, without its task. It points into the mapping's object. */
struct sideband_mmap synthesize_mmap(const struct mapping *mapping);

void synthesizer_free(struct synthesizer *synthesizer);
