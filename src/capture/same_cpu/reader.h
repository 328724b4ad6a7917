/*
 * Reads what the kernel's copy of a stack lacks: its far end, the red zone, other stacks, and the frames
 * that a runtime keeps on the heap.
 *
 * While the samples of a CPU need it, each of them wakes a thread on that CPU, which so preempts the sampled
 * thread. It unwinds the sample from the thread's memory, proves that the thread stood still, and leaves the
 * words that it read for the ring's worker. Until a sample needs it, or Python is loaded, there is no such
 * thread and no cost.
 */
#pragma once

#include "capture/producer.h"

/* Without `for_deep_stacks`, only a runtime's frames are worth a pause. */
struct producer *same_cpu_readers_new(bool for_deep_stacks);
