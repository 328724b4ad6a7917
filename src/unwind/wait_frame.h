/* Which frame of a waiting thread's stack gets the wait as its self time. */
#pragma once

#include "unwind/stack.h"

/* The user code that entered the kernel, or NULL. */
const struct stack_frame *wait_entry_frame(const struct stack *stack);

/*
 * Every thread blocks in the same few functions of libc, so a blocked wait belongs to the call that led
 * there. Returns NULL if that is not known.
 */
const struct stack_frame *wait_caller_frame(const struct stack *stack);
