/*
 * Where an ABI keeps the values that probes read: arguments, results, and the operands of SDT notes.
 * Everything here is constant, so any thread may use it.
 */
#pragma once

#include "base/error.h"

/* An operand of an SDT note, as the assembler was given it. */
struct sdt_operand {
    const char *base; /* a register as the kernel names it, or NULL for a constant */
    int64_t offset;   /* or the constant */
    bool in_memory;   /* at the offset from the base, or from the symbol */
    char symbol[128]; /* or empty. With one, the base is the instruction pointer */
};

/* Registers are named as the kernel's probes name them. Lists of them end in NULL. */
struct probe_abi {
    const char *const *registers; /* by their DWARF numbers */
    uint8_t register_count;
    const char *const *arguments, *const *go_arguments; /* for integers and pointers, in order */
    const char *result;
    uint8_t float_arguments;         /* how many go in registers */
    uint8_t stack_arguments;         /* their offset from the stack pointer at a function's entry */
    bool result_address_is_argument; /* that of a struct which is returned in memory comes first */

    /* Returns false for what no probe can read. */
    bool (*parse_operand)(const char *text, struct sdt_operand *out);

    /* The names of the system calls, with a space after each. "N:name" gives a number other than the next. */
    const char *system_calls;
};

extern const struct probe_abi probe_abi_x86_64, probe_abi_arm64;
