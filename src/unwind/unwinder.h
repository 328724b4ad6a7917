/* From a sample's registers and stack bytes to the user part of its stack. */
#pragma once

#include "unwind/stack.h"

/*
 * Appends the frames and sets the stack's extent. It follows unwind rules; where there are none, frame
 * pointers; and where the copied bytes end, `user_chain`, which is the kernel's own walk and may be empty.
 */
void unwinder_run(struct stack *stack, struct locator *locator, const struct perf_event_attr *attr,
                  const struct sample *sample, struct bytes user_chain);
