/*
 * A language whose frames the native unwinder cannot see or name. It reads them from the running process,
 * whose memory is untrusted input. To add one, define a struct runtime in a folder here, and list it in
 * runtime.c.
 *
 * Any thread may call a runtime's functions, also several at once for one process.
 */
#pragma once

#include "unwind/step.h"

#include <time.h>

#define PROCESS_MEMORY_MAX_PIECES 128

struct memory_piece {
    uint64_t address;
    void *to;
    size_t size;
};

/* A process's memory as it is now, or an image of one. */
struct process_memory {
    /* Stops at the first byte that cannot be read, and returns how many it copied. */
    size_t (*read)(const struct process_memory *memory, uint64_t address, void *to, size_t size);
    int32_t pid;

    /* Reads several pieces for the price of little more than one. Returns whether it read them all. */
    bool (*gather)(const struct process_memory *memory, const struct memory_piece *pieces, size_t count);
};

/* The clock that samples are timed by. */
struct sample_clock {
    uint64_t (*read)(clockid_t id);
    clockid_t id;
};

/* A runtime's state for one process starts with this. */
struct runtime_process {
    const struct runtime *runtime;
    struct process_memory memory;
    struct mapping text; /* of the runtime's binary */
    struct runtime_functions *functions;
    struct warnings *warnings;
    bool keeps_own_frames; /* the user wants to see the interpreter's */
    struct sample_clock clock;
};

struct runtime {
    /* By its path alone: whether this may be the runtime's binary. */
    bool (*recognizes)(const char *path);

    /* Returns its state, with a copy of `found`; or NULL, after a warning if the version is not known. */
    struct runtime_process *(*open)(const struct runtime_process *found);
    void (*close)(struct runtime_process *process);

    /*
     * Called for each frame, before the native unwinder. It may replace the frame on top with its own, and
     * either push the caller or return STEP_FAILED to leave that to the unwinder. May be NULL.
     */
    enum step (*step)(struct runtime_process *process, struct unwinder *unwinder);

    /* Called after each walk, when the stack has its extent. May be NULL. */
    void (*finish)(struct runtime_process *process, struct unwinder *unwinder);

    /*
     * Appends the frames that it keeps on the heap, of a thread that stands still with that stack. If that is
     * proved, a later walk finds them in its extra memory. Returns false if they make no sense. May be NULL.
     */
    bool (*read_frames)(struct runtime_process *process, int32_t tid, const struct stack_copy *stack,
                        heap_frames *out);

    /* It reads the process when a sample is unwound, so the later that is, the more frames are unknown. */
    bool is_urgent;
};

/* Whether a binary may be that of a runtime with read_frames(), whose every sample then needs a reader. */
bool runtime_needs_reader(const char *path);

/* The runtimes of a capture's processes. */
struct runtimes *runtimes_new(struct objects *objects, struct sample_clock clock, bool keeps_own_frames);
void runtimes_free(struct runtimes *runtimes);

/* Whether an urgent runtime has had a sample lately. `runtimes` may be NULL. */
bool runtimes_are_urgent(const struct runtimes *runtimes);

/* That of the locator's task, or NULL. Give it back after the walk. */
struct runtime_process *runtimes_hold(struct runtimes *runtimes, const struct locator *locator);
void runtimes_release(struct runtimes *runtimes, struct runtime_process *process);

/* Calls read_frames() for the locator's task, and leaves none if it fails. Returns whether there is one. */
bool runtimes_read_frames(const struct locator *locator, const struct stack_copy *stack, heap_frames *out);
