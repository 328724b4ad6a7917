/*
 * An instruction set and its ABI, chosen at run time from an ELF file or a recording.
 *
 * To add one, define a struct arch in a folder beside x86/, and give it a row in arch.c. Everything here is
 * constant, so any thread may use it.
 */
#pragma once

#include "base/cursor.h"

/* Every architecture's DWARF numbers for its general registers and instruction pointer are below this. */
#define ARCH_MAX_REGISTERS 33
#define ARCH_NO_REGISTER 0xff
#define ARCH_MAX_INSTRUCTION 15

enum instruction_kind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_CALL,
    INSTRUCTION_RETURN,
    INSTRUCTION_JUMP,
    INSTRUCTION_INDIRECT_JUMP,
    INSTRUCTION_CONDITIONAL,
};

struct instruction {
    uint8_t size; /* 0 if the bytes are no instruction */
    enum instruction_kind kind;
    uint64_t target; /* of a direct branch or call, or 0 */
};

struct instruction_text {
    uint8_t size;    /* at least 1: bytes that are no instruction are shown one by one */
    uint64_t target; /* of a direct branch or call, or 0 */
    uint64_t datum;  /* the address of a PC-relative operand, or 0 */
    char text[192];
};

struct arch {
    uint16_t elf_machine;
    uint8_t word_size;
    const struct arch *compat; /* of the 32-bit programs that its kernel also runs, or NULL */

    /* Registers, by their DWARF numbers. */
    uint8_t register_count, stack_pointer, frame_pointer, instruction_pointer;
    uint8_t perf_register_count;
    const uint8_t *dwarf_of_perf; /* for each bit of sample_regs_user; may hold ARCH_NO_REGISTER */
    uint64_t sample_regs_user;    /* what to ask the kernel for, to unwind */

    /* Return addresses. */
    uint8_t link_register;                  /* where a call puts one, or ARCH_NO_REGISTER if it pushes it */
    uint64_t not_address_bits;              /* to clear from one, such as a pointer authentication code */
    uint8_t call_size;                      /* of a direct call */
    size_t (*find_call)(struct bytes code); /* where one may start; or else the code's size */
    uint64_t (*call_target)(const uint8_t *call, uint64_t address); /* 0 if it is no direct call */

    /* Instructions. Each takes the one that starts `code`, which lies at `address`. */
    struct instruction (*decode)(const struct arch *arch, struct bytes code, uint64_t address);
    void (*disassemble)(const struct arch *arch, struct bytes code, uint64_t address, bool intel,
                        struct instruction_text *out); /* `code` is not empty */
    bool (*takes_uprobe)(struct bytes code);           /* on every kernel */

    /* The size of a PLT's entries, and the GOT slot that one jumps through, or 0. `got` may be 0. */
    size_t (*plt_entry_size)(struct bytes plt, uint64_t sh_entsize);
    uint64_t (*plt_slot)(const struct arch *arch, struct bytes entry, uint64_t address, uint64_t got);

    /* Prologue analysis, for code without CFI: how far the CFA is above the stack pointer. */
    uint32_t (*plt_frame_size)(const struct arch *arch, struct bytes plt, uint64_t into);

    const struct evaluator_ops *evaluator; /* see arch/evaluator.h; NULL except for the host */
};

/* These return NULL for an architecture that we do not know. A recording names its own as uname does. */
const struct arch *arch_of_elf(unsigned e_machine);
const struct arch *arch_of_uname(const char *machine);
const struct arch *arch_of_host(void);
