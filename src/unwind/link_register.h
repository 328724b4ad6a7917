/*
 * Mends the kernel's frame-pointer walk where a call leaves its return address in a register.
 *
 * A leaf needs no frame record there, and no function has one in its first and last instructions. The walk
 * then skips the caller, which only the link register knows.
 */
#pragma once

#include "unwind/stack.h"

/* Adds the innermost user frame's caller if the walk skipped it: an unknown one, if the sample lacks it. */
void link_register_add_caller(struct stack *stack, struct locator *locator, const struct arch *arch,
                              const struct perf_event_attr *attr, const struct sample *sample);
