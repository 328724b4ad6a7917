/*
 * CPython's code objects: from an instruction in one to its function and line. One thread at a time.
 *
 * Names and lines are read once. An object may be freed and its address reused, so each use checks it.
 */
#pragma once

#include "unwind/runtime/python/layout.h"
#include "unwind/runtime/runtime.h"

struct python_codes {
    /* The caller sets these, and zeros the rest. */
    const struct runtime_process *process;
    const struct python_layout *layout;
    uint64_t type; /* the address of PyCode_Type */

    struct map by_address;
    size_t size; /* in bytes */
};

/* A frame, as the interpreter has it. */
struct python_frame {
    uint64_t code, instruction; /* no code, in one that only marks an entry to the evaluator */
    uint64_t anchor;            /* see struct heap_frame */
    bool is_generator;
};

/* Appends a heap frame for each. Returns false if one has no code object, or is not within it. */
bool python_codes_name(struct python_codes *codes, const struct python_frame *frames, size_t count,
                       heap_frames *out);

void python_codes_free(struct python_codes *codes);
