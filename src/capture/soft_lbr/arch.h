/*
 * What bursts need to know about the instruction set: above all, how to work out what a stopped thread
 * will do next without letting it run. One thread at a time uses an evaluator.
 */
#pragma once

#include "base/error.h"
#include "capture/soft_lbr/shadow.h"

struct evaluator;

enum arch_outcome {
    ARCH_WENT_ON,      /* to the next instruction */
    ARCH_JUMPED,       /* by a conditional branch or a return */
    ARCH_CALLED,       /* by a call, or a jump that could be a tail call */
    ARCH_NEEDS_THREAD, /* only the thread itself can run this instruction: see arch_meeting() */
    ARCH_ENDED,        /* the thread should not be followed past it */
};

/* Where to stop the real thread, once it has done what was evaluated and the one thing that could not be. */
struct arch_meeting {
    uint64_t address;
    uint64_t arrivals; /* it passes the address this many times, counting the last */
    bool skips_branches;
};

/* A thread's general registers, laid out as the user registers of a sample. */
struct arch_registers {
    uint64_t abi, values[20];
};

/* Returns NULL on a machine that has no evaluator. It installs handlers for SIGILL, SIGFPE and SIGSEGV. */
struct evaluator *arch_evaluator_new(struct error *err);
void arch_evaluator_free(struct evaluator *evaluator);

/* Starts from the state of a thread that the caller traces, and that is stopped. */
bool arch_load(struct evaluator *evaluator, int tid);

/* Evaluates one instruction. The last two outcomes leave the instruction pointer where it was. */
enum arch_outcome arch_step(struct evaluator *evaluator);

uint64_t arch_instruction_pointer(const struct evaluator *evaluator);
struct shadow *arch_memory(struct evaluator *evaluator);
struct arch_meeting arch_meeting(const struct evaluator *evaluator);

/* Returns the stack pointer. */
uint64_t arch_save_registers(const struct evaluator *evaluator, struct arch_registers *out);

/* Whether the next instruction or the one after is a return. */
bool arch_is_in_epilogue(struct evaluator *evaluator);

/* If a signal has made a stopped thread's system call fail with EINTR, it restarts unless a handler runs. */
void arch_restart_interrupted_call(int tid);

/*
 * A set-uid program that is started while traced gets no privileges. For a thread stopped at such an exec,
 * this makes it start the program again once it is let go.
 */
void arch_repeat_privileged_exec(int tid);
