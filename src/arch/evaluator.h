/*
 * Works out what a stopped thread will do next without letting it run, for branch records made in software.
 *
 * Only the host's architecture can have an evaluator. One thread at a time uses each.
 */
#pragma once

#include "arch/arch.h"
#include "arch/shadow.h"
#include "base/error.h"

enum evaluated {
    EVALUATED_NO_BRANCH,
    EVALUATED_JUMP,         /* a conditional branch or a return */
    EVALUATED_CALL,         /* a call, or a jump that could be a tail call */
    EVALUATED_NEEDS_THREAD, /* only the thread itself can run this instruction: see `breakpoint` */
    EVALUATED_END,          /* the thread should not be followed past it */
};

/* Where to stop the real thread, once it has done what was evaluated and the one thing that could not be. */
struct breakpoint {
    uint64_t address;
    uint64_t hits; /* it passes the address this many times, counting the last */
    bool skips_branches;
    bool is_system_call_exit; /* stop it there by tracing its next system call, with no hardware breakpoint */
};

/* A thread's general registers, laid out as the user registers of a sample with the arch's mask. */
struct evaluator_registers {
    uint64_t abi, values[ARCH_MAX_REGISTERS];
};

/* Each architecture's own state starts with this. */
struct evaluator {
    const struct evaluator_ops *ops;
    struct shadow memory;
    uint64_t from, ip; /* of the last instruction that was tried, and of the next */
    struct breakpoint breakpoint;
};

struct evaluator_ops {
    /* Returns NULL on failure. It installs handlers for SIGILL, SIGFPE and SIGSEGV. */
    struct evaluator *(*open)(struct error *err);
    void (*close)(struct evaluator *evaluator);

    /* Starts from the state of a thread that the caller traces, and that is stopped. */
    bool (*load)(struct evaluator *evaluator, int tid);

    /*
     * Evaluates up to the next taken branch, or until it has used up a budget of instructions. The last two
     * outcomes leave the instruction pointer where it was.
     */
    enum evaluated (*run)(struct evaluator *evaluator, uint64_t *budget);

    /* Returns the stack pointer. */
    uint64_t (*save_registers)(const struct evaluator *evaluator, struct evaluator_registers *out);

    /* Whether the next instruction or the one after is a return. */
    bool (*is_in_epilogue)(struct evaluator *evaluator);

    /*
     * If a signal has made a stopped thread's system call fail with EINTR, it restarts unless a handler runs.
     * The thread is stopped for that signal, or at the call's exit.
     */
    void (*restart_interrupted_call)(int tid);

    /*
     * A set-uid program that is started while traced gets no privileges. For a thread stopped at such an
     * exec, this makes it start the program again once it is let go.
     */
    void (*repeat_privileged_exec)(int tid);
};
