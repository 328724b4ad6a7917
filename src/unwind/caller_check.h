/*
 * Checks a caller that was found without CFI, by following instructions or a frame pointer.
 *
 * There are two kinds of evidence. The return address follows a call that can reach the callee. Or no word
 * between the stack pointer and its slot could be another return address, so no caller can have been skipped.
 */
#pragma once

#include "unwind/registers.h"
#include "unwind/stack.h"

struct caller_claim {
    const struct arch *arch;
    struct locator *locator;
    const struct stack_frame *callee;
    const struct stack_copy *copy;
    uint64_t address_mask;

    uint64_t return_address;
    uint64_t lowest, slot;                  /* the callee's stack pointer, and where the address was found */
    bool by_instructions, by_frame_pointer; /* which of them lead there */
};

bool caller_check(const struct caller_claim *claim);

/* What the call before the return address says, alone. */
enum call_verdict caller_check_call(const struct caller_claim *claim);

/* Whether no word from `lowest` up to `slot` could be a return address, as far as the copy goes. */
bool caller_check_skips_none(const struct caller_claim *claim);
