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
    uint64_t slot;   /* the PC-relative address from which an indirect one loads its target, or 0 */

    /* A constant that it loads from among the instructions. */
    uint64_t literal;
    uint8_t literal_size;

    bool is_trap, is_padding, is_system_call;
    bool is_plt_jump;        /* an indirect jump to a function, which then returns in this one's place */
    uint8_t return_register; /* with a link register: the one that a return or such a jump leaves the address
                                in */
};

/* Whether the next instruction can be reached only from elsewhere. */
static inline bool instruction_ends_block(const struct instruction *instruction)
{
    return !instruction->size || instruction->is_trap || instruction->kind == INSTRUCTION_RETURN ||
           instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_INDIRECT_JUMP;
}

struct instruction_text {
    uint8_t size;    /* at least 1: bytes that are no instruction are shown one by one */
    uint64_t target; /* of a direct branch or call, or 0 */
    uint64_t datum;  /* the address of a PC-relative operand, or 0 */
    char text[192];
};

struct code_path;
struct probe_abi;

struct arch {
    uint16_t elf_machine;
    uint8_t word_size;
    const struct arch *compat; /* of the 32-bit programs that its kernel also runs, or NULL */
    struct bytes
        vdso_printer; /* for those: code that is started with one argument alone, and prints its vDSO */

    /* Registers, by their DWARF numbers. */
    uint8_t register_count, stack_pointer, frame_pointer, instruction_pointer;
    uint64_t preserved_registers; /* across a call: a bit for each */
    uint8_t perf_register_count;
    const uint8_t *dwarf_of_perf; /* for each bit of sample_regs_user; may hold ARCH_NO_REGISTER */
    uint64_t sample_regs_user;    /* what to ask the kernel for, to unwind */

    /* Return addresses. */
    uint8_t link_register;       /* where a call puts one, or ARCH_NO_REGISTER if it pushes it */
    uint64_t perf_link_register; /* its bit of sample_regs_user, or 0 */
    bool signs_return_addresses; /* in the bits above the address space */
    uint8_t call_size;           /* of a direct call */
    size_t (*find_call)(struct bytes code,
                        uint64_t address); /* where one may start; or else the code's size */
    uint64_t (*call_target)(const uint8_t *call, uint64_t address); /* 0 if it is no direct call */
    bool (*ends_in_indirect_call)(struct bytes code);

    /* Each takes the instruction that starts `code`, which lies at `address`. See arch_check_decoder(). */
    struct instruction (*decode)(const struct arch *arch, struct bytes code, uint64_t address);
    bool (*disassemble)(const struct arch *arch, struct bytes code, uint64_t address, bool intel,
                        struct instruction_text *out, struct error *err); /* `code` is not empty */

    /* Uprobes: where every kernel takes one, and how one fetches these at a function's entry. */
    bool (*takes_uprobe)(struct bytes code);
    const char *uprobe_return_address, *uprobe_goroutine;
    const struct probe_abi *probe_abi; /* see arch/probe_abi.h; or NULL */

    /* The size of the PLT entry that starts `rest`, and the GOT slot that one jumps through, or 0. */
    size_t (*plt_entry_size)(struct bytes rest, uint64_t sh_entsize);
    uint64_t (*plt_slot)(const struct arch *arch, struct bytes entry, uint64_t address, uint64_t got);

    /* For code without CFI. See arch/code_path.h. `follow` needs a decoder too, and leaves path->at alone. */
    struct instruction (*follow)(struct code_path *path, struct bytes code);
    uint32_t (*plt_frame_size)(const struct arch *arch, struct bytes plt, uint64_t into); /* up to the CFA */
    uint8_t system_call_register, exit_call;

    /* Whether this is in the trampoline that signal handlers return to, and how far above the stack pointer
     * each register then is. Both may be NULL. */
    bool (*is_sigreturn)(struct bytes segment, uint64_t into);
    uint32_t (*sigcontext_offset)(unsigned number);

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
