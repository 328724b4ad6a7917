/* One step of a walk: from the registers of the frame on top of a stack to its caller's. */
#pragma once

#include "unwind/caller_check.h"

struct unwinder {
    const struct arch *arch;
    struct stack_copy copy;
    struct registers *registers; /* of the frame on top of `stack` */
    struct registers *caller;    /* what a step makes of them; the two then change places */
    struct locator *locator;
    struct stack *stack;
    uint64_t address_mask;
    size_t first;       /* the index of the innermost user frame */
    void *runtime_walk; /* for the process's runtime to use during one walk; NULL at first */

    /* A JIT may grow its caller's frame, so its frame record gives only a bound on the stack pointer. */
    size_t loose_frame;     /* the count of frames when the one on top was reached like that */
    bool has_lost_register; /* for want of the bytes that it was saved in */
};

enum step {
    STEP_TAKEN,
    STEP_NO_BYTES,
    STEP_FAILED,
    STEP_REFUSED, /* by a runtime, whose frame the native unwinder must not guess at */
    STEP_ENDED    /* there is no caller */
};

static inline const struct stack_frame *step_top(const struct unwinder *unwinder)
{
    return &unwinder->stack->frames[unwinder->stack->count - 1];
}

/* Pushes the caller of the frame on top: by its CFI, or else by its instructions or frame pointer, checked.
 */
enum step step_out(struct unwinder *unwinder);

/* Pushes the frame whose registers are in `caller`, if it lies in code further up the stack, and takes them.
 */
enum step step_enter_caller(struct unwinder *unwinder, bool interrupted);

/* Pushes the caller that the kernel's frame-pointer walk gives, if that cannot have skipped one. */
enum step step_by_callchain(struct unwinder *unwinder, struct cursor *chain);
