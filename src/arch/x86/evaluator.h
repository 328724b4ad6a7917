/*
 * The parts of the x86 evaluator.
 *
 * Branches, the stack and plain moves are done in C. Any other instruction that touches only registers
 * and one memory operand is re-encoded with that operand pointed at our copy, and this CPU runs it. So
 * there is no second definition of arithmetic, flags, x87 or vectors to get wrong.
 */
#pragma once

#include "arch/arch.h"
#include "arch/evaluator.h"
#include "base/memory.h"

#include <ucontext.h>

#define X86_CODE_SEGMENT_64 0x33
#define X86_CODE_SEGMENT_32 0x23
#define X86_WIDEST_OPERAND 64
#define X86_STUB_SIZE 16
#define X86_MAX_STUBS (UINT16_MAX + 1)

/* In the order of their encoding. X86_ZERO stands for no register, and always holds 0. */
enum x86_register {
    X86_AX,
    X86_CX,
    X86_DX,
    X86_BX,
    X86_SP,
    X86_BP,
    X86_SI,
    X86_DI,
    X86_ZERO = 16,
    X86_FS_BASE,
    X86_GS_BASE,
    X86_REGISTERS
};

enum x86_flag {
    X86_CARRY = 1 << 0,
    X86_PARITY = 1 << 2,
    X86_ZERO_FLAG = 1 << 6,
    X86_SIGN = 1 << 7,
    X86_TRAP = 1 << 8,
    X86_DIRECTION = 1 << 10,
    X86_OVERFLOW = 1 << 11,
    X86_RESUME = 1 << 16,
};

/* XSAVE's components. */
enum x86_state {
    X86_STATE_X87 = 0x01,
    X86_STATE_SSE = 0x02,
    X86_STATE_VECTORS = 0xe6,
};

struct x86_cpu {
    uint64_t registers[X86_REGISTERS], flags, ip;
    bool wide;                        /* in 64-bit mode */
    _Alignas(64) uint8_t saved[4096]; /* XSAVE's standard layout, as far as AVX-512 */
};

enum x86_action {
    X86_LEAVE_TO_THREAD,
    X86_END,
    X86_SYSTEM_CALL,
    X86_NOTHING,
    X86_RUN_STUB,
    X86_BRANCH_IF,
    X86_BRANCH_IF_NO_COUNT,
    X86_JUMP,
    X86_CALL,
    X86_RETURN,
    X86_PUSH,
    X86_POP,
    X86_LEAVE,
    X86_MOVE, /* to a register; also lea */
    X86_STORE,
    X86_COPY,
    X86_FILL,
};

/* A sum of registers and a constant. With a size, it is the address of the operand, and else its value. */
struct x86_operand {
    uint64_t constant, mask;
    uint8_t segment, base, index, scale, size;
    bool written;
};

struct x86_instruction {
    uint8_t action, length;
    uint8_t condition; /* of a branch, as its opcode has it */
    uint8_t target;    /* the register that is set, or stored */
    uint8_t width;     /* of the operation, in bytes */
    uint8_t state;     /* that the stub uses */
    uint8_t pointer;   /* the register that holds the operand's address in the stub, or X86_ZERO */
    uint8_t stack;     /* the one that stands for rsp there, or X86_SP */
    bool repeats, wide;
    struct x86_operand operand;
    uint8_t bytes[ARCH_MAX_INSTRUCTION];
};

/* For X86_RUN_STUB, this writes the stub. What is no instruction has a length of 0. */
void x86_translate(struct x86_instruction *out, const uint8_t *bytes, size_t size, uint64_t address,
                   bool wide, uint8_t stub[X86_STUB_SIZE]);

/* Runs a stub on the registers, all but rsp. Returns false if it faulted. */
bool x86_run_stub(struct x86_cpu *cpu, const uint8_t *stub, unsigned state);
bool x86_recover_in_stub(mcontext_t *context);

void x86_restart_interrupted_call(int tid);
void x86_repeat_privileged_exec(int tid);

/* For tests. */
const struct x86_cpu *x86_cpu_of(const struct evaluator *evaluator);
