/*
 * Puts a thread's Python frames among its native ones: each run of them goes where its anchor lies on the C
 * stack. Any thread may call these.
 */
#pragma once

#include "unwind/runtime/runtime.h"

/* Call this for each frame of a walk, and the other once at its end. */
void python_merge_note_frame(struct unwinder *unwinder);
void python_merge(const struct runtime_process *process, struct unwinder *unwinder);
