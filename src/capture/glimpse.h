/*
 * A blocked thread's stack, read from outside without stopping it. It takes the right to trace the thread.
 *
 * One thread owns a struct glimpse, and uses it again and again.
 */
#pragma once

#include "unwind/stack.h"

enum glimpse_result {
    GLIMPSE_GONE,
    GLIMPSE_AWAKE,
    GLIMPSE_BLOCKED,
    GLIMPSE_FORBIDDEN, /* it is blocked, but we may not see where */
};

struct glimpse {
    clockid_t clock;
    uint64_t began, ended; /* the thread was as the result says at some time between these */
    uint8_t copy[64 * KIB];
};

/* Leaves the stack empty unless the thread stayed blocked while it was read. The model must be up to date. */
enum glimpse_result glimpse_take(struct glimpse *glimpse, int32_t pid, int32_t tid, struct locator *locator,
                                 struct stack *stack);
