/* From a thread's registers and stack bytes to the user part of its stack. */
#pragma once

#include "unwind/registers.h"
#include "unwind/stack.h"

/*
 * Appends the frames and sets the stack's extent. It follows CFI; where there is none, the instructions or
 * frame pointers, checking each step. `extra` may be NULL.
 *
 * The stack and instruction pointers must be known.
 */
void unwinder_run(struct stack *stack, struct locator *locator, const struct arch *arch,
                  const struct registers *registers, struct bytes copy, struct extra_memory *extra);

/* The bits of a return address that are not its signature, in the locator's task. */
uint64_t unwinder_address_mask(const struct arch *arch, const struct locator *locator);

/* A sample's stack pointer, or 0. `mask` is its attr's sample_regs_user. */
uint64_t unwinder_stack_pointer(const struct arch *arch, uint64_t mask, const struct sample *sample);

/*
 * Like unwinder_run() for a sample. Where the copied bytes end, it goes on with `user_chain`, which is the
 * kernel's own walk and may be empty. It asks the stack's reader for what is missing.
 */
void unwinder_run_sample(struct stack *stack, struct locator *locator, const struct arch *arch, uint64_t mask,
                         const struct sample *sample, struct bytes user_chain);
