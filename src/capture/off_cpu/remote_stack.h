/*
 * A blocked thread's stack, read from outside without stopping it. It takes the right to trace the thread.
 *
 * One thread owns a struct remote_stack, and uses it again and again.
 */
#pragma once

#include "unwind/registers.h"
#include "unwind/stack.h"

enum remote_stack_result {
    REMOTE_STACK_GONE,
    REMOTE_STACK_AWAKE,
    REMOTE_STACK_BLOCKED,
    REMOTE_STACK_FORBIDDEN, /* it is blocked, but we may not see where */
};

struct remote_stack {
    clockid_t clock;
    uint64_t began, ended;     /* the thread was as the result says at some time between these */
    struct extra_memory extra; /* the owner frees its frames */
    uint8_t copy[64 * KIB];
};

/* Leaves the stack empty unless the thread stayed blocked while it was read. The model must be up to date. */
enum remote_stack_result remote_stack_read(struct remote_stack *remote_stack, int32_t pid, int32_t tid,
                                           struct locator *locator, struct stack *stack);
