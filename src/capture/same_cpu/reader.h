/*
 * Reads what the kernel's copy of a stack lacks: its far end, the red zone, and other stacks.
 *
 * While the samples of a CPU need it, each of them wakes a thread on that CPU, which so preempts the sampled
 * thread. It unwinds the sample from the thread's memory, proves that the thread stood still, and leaves the
 * words that it read for the ring's worker. Until a sample needs it, there is no such thread and no cost.
 */
#pragma once

#include "capture/producer.h"

struct producer *same_cpu_readers_new(void);
