/*
 * Finds a thread's state in a CPython process, and follows its frames. One thread at a time.
 *
 * The tid in a state is no use in a PID namespace, or after some forks. But each entry to the evaluator
 * leaves a struct on the C stack, its anchor, so a thread's state is the one with the nearest above its stack
 * pointer. If it runs no Python, that is another thread's, which shows when the frames are merged.
 */
#pragma once

#include "unwind/runtime/python/code.h"

/* No other thread's anchor is so near to a stack pointer. */
#define PYTHON_NEAR_ANCHOR (16 * KIB)

#define PYTHON_STACK_PART (16 * KIB)

struct python_threads {
    /* The caller sets these, and zeros the rest. */
    struct python_codes codes;
    uint64_t runtime; /* the address of _PyRuntime */

    struct map states; /* by tid: where it was last found */
    VECTOR(struct python_frame) frames;
    uint8_t stack_part[PYTHON_STACK_PART];
};

/* See read_frames in struct runtime. */
bool python_threads_read(struct python_threads *threads, int32_t tid, const struct stack_copy *stack,
                         heap_frames *out);

void python_threads_free(struct python_threads *threads);
