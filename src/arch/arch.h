/*
 * An instruction set and its ABI, chosen at run time from an ELF file or a recording.
 *
 * To add one, define a struct arch in a folder beside x86/, and give it a row in arch.c. Everything here is
 * constant, so any thread may use it.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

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

    /* A constant that it loads from among the instructions. */
    uint64_t literal;
    uint8_t literal_size;
};

struct instruction_text {
    uint8_t size;    /* at least 1: bytes that are no instruction are shown one by one */
    uint64_t target; /* of a direct branch or call, or 0 */
    uint64_t datum;  /* the address of a PC-relative operand, or 0 */
    char text[192];
};

/* A value in terms of the registers at some instruction. */
struct frame_value {
    enum {
        FRAME_VALUE_UNKNOWN,
        FRAME_VALUE_SUM,    /* base + offset */
        FRAME_VALUE_LOADED, /* the word at base + offset */
    } kind;
    uint8_t base;
    int32_t offset;
};

/* What a function's caller will find when it returns. */
struct frame_layout {
    bool is_sigreturn;      /* this is the kernel's trampoline, and the rest is unset */
    struct frame_value cfa; /* a sum */
    struct frame_value return_address, registers[ARCH_MAX_REGISTERS];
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
    uint8_t link_register;       /* where a call puts one, or ARCH_NO_REGISTER if it pushes it */
    uint64_t perf_link_register; /* its bit of sample_regs_user, or 0 */
    bool signs_return_addresses; /* in the bits above the address space */
    /* If the trampoline has no CFI: where a signal's frame holds every register, in order. Otherwise 0. */
    uint16_t sigcontext_registers;
    uint8_t call_size; /* of a direct call */
    size_t (*find_call)(struct bytes code,
                        uint64_t address); /* where one may start; or else the code's size */
    uint64_t (*call_target)(const uint8_t *call, uint64_t address); /* 0 if it is no direct call */

    /* Each takes the instruction that starts `code`, which lies at `address`. See arch_check_decoder(). */
    struct instruction (*decode)(const struct arch *arch, struct bytes code, uint64_t address);
    bool (*disassemble)(const struct arch *arch, struct bytes code, uint64_t address, bool intel,
                        struct instruction_text *out, struct error *err); /* `code` is not empty */

    /* Uprobes: where every kernel takes one, and how one fetches these at a function's entry. */
    bool (*takes_uprobe)(struct bytes code);
    const char *uprobe_return_address, *uprobe_goroutine;

    /* The size of the PLT entry that starts `rest`, and the GOT slot that one jumps through, or 0. */
    size_t (*plt_entry_size)(struct bytes rest, uint64_t sh_entsize);
    uint64_t (*plt_slot)(const struct arch *arch, struct bytes entry, uint64_t address, uint64_t got);

    /* For code without CFI. The first says how far the CFA is above the stack pointer. */
    uint32_t (*plt_frame_size)(const struct arch *arch, struct bytes plt, uint64_t into);
    bool (*find_frame)(struct bytes segment, uint64_t into, struct frame_layout *out); /* may be NULL */

    /*
     * With a link register: whether a prologue has yet to set the frame pointer, or an epilogue has restored
     * it. CFI says only that the frame record is on the stack.
     */
    bool (*lacks_frame_record)(struct bytes segment, uint64_t into);

    const struct evaluator_ops *evaluator; /* see arch/evaluator.h; NULL except for the host */
};

/* These return NULL for an architecture that we do not know. A recording names its own as uname does. */
const struct arch *arch_of_elf(unsigned e_machine);
const struct arch *arch_of_uname(const char *machine);
const struct arch *arch_of_host(void);

/* Whether it has `decode` and `disassemble`. `arch` may be NULL, and `file` is what the error calls its file.
 */
bool arch_check_decoder(const struct arch *arch, const char *file, struct error *err);
