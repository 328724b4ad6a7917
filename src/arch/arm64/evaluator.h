/*
 * The parts of the arm64 evaluator.
 *
 * Branches and a few system instructions are done in C. This CPU runs any other instruction in a stub, which
 * loads the registers that it names and points its memory operand at our copy. So there is no second
 * definition of arithmetic, atomics or vectors to get wrong.
 *
 * The thread is never stepped and gets no hardware breakpoint, after which the kernel would step it. A step
 * fails a store-exclusive and raises SIGTRAP at a system call, and detaching in the middle of one leaves the
 * thread's breakpoints off for good. So all that can be left to the thread is a system call.
 */
#pragma once

#include "arch/arm64/instructions.h"
#include "arch/evaluator.h"

#include <ucontext.h>

#define ARM64_MAX_VECTOR 256
#define ARM64_WIDEST_OPERAND (4 * ARM64_MAX_VECTOR)
#define ARM64_MAX_STUB 48 /* instructions */

/* After enum arm64_register, which makes the order that of ptrace. ARM64_ZERO always holds 0. */
enum {
    ARM64_PSTATE = ARM64_REGISTERS,
    ARM64_ZERO,
};

struct arm64_vectors {
    uint64_t fpsr, fpcr;
    /* 32 vector registers, each as long as SVE's or else 16 bytes; and then SVE's 16 predicates. */
    _Alignas(16) uint8_t bytes[34 * ARM64_MAX_VECTOR];
};

struct arm64_cpu {
    uint64_t registers[ARM64_ZERO + 1];
    uint64_t callers[ARM64_SP]; /* where a stub keeps the registers that it must preserve */
    uint64_t tpidr;
    unsigned sve_size; /* of a vector, or 0 without SVE */
    struct arm64_vectors vectors;
};

enum arm64_action {
    ARM64_END,
    ARM64_NOTHING,
    ARM64_COMPUTE,
    ARM64_ACCESS,
    ARM64_LOAD_EXCLUSIVE,
    ARM64_STORE_EXCLUSIVE,
    ARM64_CLEAR_EXCLUSIVE,
    ARM64_ZERO_BLOCK,
    ARM64_LOAD_ADDRESS,
    ARM64_LOAD_PAGE,
    ARM64_READ_TPIDR,
    ARM64_STRIP,
    ARM64_SYSTEM_CALL,
    ARM64_BRANCH_IF,
    ARM64_BRANCH_IF_ZERO,
    ARM64_JUMP,
    ARM64_CALL,
    ARM64_RETURN,
};

/* It depends on the instruction's word and the size of a vector, and not on its address. */
struct arm64_instruction {
    uint8_t action;
    uint8_t target;    /* the register that is set or tested, in C */
    uint8_t condition; /* as b.cond has it; or 1 to branch if not zero */

    /* The address of its operand, or its destination: base + offset + (extended index << shift). */
    uint8_t base, index, extend, shift;
    int64_t offset;
    uint16_t size;
    bool written, must_be_aligned, uses_vectors;

    uint8_t stub_size, word_in_stub; /* in instructions */
    uint64_t tested_bits;
    const uint32_t *stub;
};

/*
 * Writes its stub, if it needs one. That is a function of a struct arm64_cpu and of the value to use for the
 * base register, which it returns as the instruction leaves it. Without a memory operand, that is sp.
 */
void arm64_translate(struct arm64_instruction *out, uint32_t word, unsigned sve_size,
                     uint32_t stub[ARM64_MAX_STUB]);

/* Returns false if the instruction faulted. */
bool arm64_run_stub(struct arm64_cpu *cpu, const struct arm64_instruction *instruction, uint64_t *base);
bool arm64_recover_in_stub(mcontext_t *context);

static inline uint64_t arm64_untagged(uint64_t address)
{
    return address << 8 >> 8;
}

/* Removes a code address's signature and tag. */
uint64_t arm64_strip(uint64_t address);

/* How many bytes dc zva clears. */
size_t arm64_zero_block_size(void);

/* Reads a stopped thread's registers. Returns false if it cannot be evaluated from there. */
bool arm64_read_thread(struct arm64_cpu *cpu, int tid);

void arm64_restart_interrupted_call(int tid);
void arm64_repeat_privileged_exec(int tid);

/* For tests. */
const struct arm64_cpu *arm64_cpu_of(const struct evaluator *evaluator);
