/*
 * The producer for `record --wall`: events that follow threads off the CPU and back, and the waits made of
 * them.
 *
 * They have two rings of their own on each CPU. Switches and wake-ups go to one and stacks to the other, so a
 * flood of stacks costs no wait its duration, and no CPU sample. Where the kernel may be sampled, there is a
 * stack at each switch. Elsewhere the second event is a slow clock, and blocked threads are read from
 * outside.
 */
#pragma once

#include "capture/producer.h"

/* Only a wait's last piece can name its waker, but a recorder that is killed loses what is not written. */
#define WALL_LONGEST_WAIT (10 * NS_PER_SECOND)

struct producer *wall_new(void);
