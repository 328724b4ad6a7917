/* A stopped tracee's registers, memory and next instruction, on x86-64, i386 and arm64. */
#pragma once

#include <elf.h>
#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

enum instruction {
    OTHER,
    CALL,
    INDIRECT, /* a return, or a jump through a register or memory */
    LOAD_SP,
    SYSTEM_CALL
};

struct tracee {
    pid_t pid;
    int memory;
    unsigned word_size;
    uint64_t pc, sp;
    uint64_t registers[33]; /* those of REGISTER_MASK, in perf's order */
};

static uint64_t read_word(const struct tracee *tracee, uint64_t address)
{
    uint64_t word = 0;
    return pread(tracee->memory, &word, tracee->word_size, (off_t)address) > 0 ? word : 0;
}

#ifdef __x86_64__
#define REGISTER_MASK 0xff0fffULL
#define BREAKPOINT 0xcc

static void read_registers(struct tracee *tracee)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tracee->pid, 0, &r))
        err(1, "reading registers");
    const uint64_t values[] = {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip, r.eflags,
                               r.cs,  r.ss,  r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15};
    memcpy(tracee->registers, values, sizeof values);
    tracee->word_size = r.cs == 0x23 ? 4 : 8;
    tracee->pc = r.rip;
    tracee->sp = r.rsp;
}

static void return_to_breakpoint(const struct tracee *tracee, uint64_t address)
{
    ptrace(PTRACE_POKEUSER, tracee->pid, &((struct user *)0)->regs.rip, address);
}

/* This and callers_sp() hold at a function's first instruction. */
static uint64_t return_address(const struct tracee *tracee)
{
    return read_word(tracee, tracee->sp);
}

static uint64_t callers_sp(const struct tracee *tracee)
{
    return tracee->sp + tracee->word_size;
}

static enum instruction next_instruction(const struct tracee *tracee)
{
    uint8_t bytes[20] = {0};
    if (pread(tracee->memory, bytes, 15, (off_t)tracee->pc) <= 0)
        return OTHER;
    const uint8_t *at = bytes;
    while (*at && strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3", *at))
        at++;
    unsigned rex = tracee->word_size == 8 && *at >> 4 == 4 ? *at++ : 0;
    unsigned reg = at[1] >> 3 & 7;
    switch (*at) {
    case 0xe8: /* A call of the next instruction only reads the instruction pointer. */
        return at[1] || at[2] || at[3] || at[4] ? CALL : OTHER;
    case 0xc2:
    case 0xc3:
        return INDIRECT;
    case 0xff:
        if (reg == 2)
            return CALL;
        return reg == 4 ? INDIRECT : OTHER;
    case 0x89:
        return (at[1] & 0xc7) == 0xc4 && !(rex & 1) ? LOAD_SP : OTHER;
    case 0x8b:
        return reg == 4 && !(rex & 4) ? LOAD_SP : OTHER;
    case 0x0f:
        return at[1] == 0x05 || at[1] == 0x34 ? SYSTEM_CALL : OTHER;
    case 0xcd:
        return SYSTEM_CALL;
    default:
        return OTHER;
    }
}

#else
#define REGISTER_MASK 0x1ffffffffULL
#define BREAKPOINT 0xd4200000

static void read_registers(struct tracee *tracee)
{
    struct iovec registers = {tracee->registers, sizeof tracee->registers};
    if (ptrace(PTRACE_GETREGSET, tracee->pid, NT_PRSTATUS, &registers))
        err(1, "reading registers");
    tracee->word_size = 8;
    tracee->sp = tracee->registers[31];
    tracee->pc = tracee->registers[32];
}

/* brk does not advance the program counter. */
static void return_to_breakpoint(const struct tracee *tracee, uint64_t address)
{
}

static uint64_t return_address(const struct tracee *tracee)
{
    return tracee->registers[30];
}

static uint64_t callers_sp(const struct tracee *tracee)
{
    return tracee->sp;
}

static enum instruction next_instruction(const struct tracee *tracee)
{
    uint32_t code = (uint32_t)read_word(tracee, tracee->pc);
    if ((code & 0xfc000000) == 0x94000000 || (code & 0xfeff0000) == 0xd63f0000) /* bl, blr */
        return CALL;
    if ((code & 0xfebf0000) == 0xd61f0000) /* br, ret */
        return INDIRECT;
    if ((code & 0xfffffc1f) == 0x9100001f) /* mov sp, xN */
        return LOAD_SP;
    return (code & 0xffe0001f) == 0xd4000001 ? SYSTEM_CALL : OTHER;
}
#endif
