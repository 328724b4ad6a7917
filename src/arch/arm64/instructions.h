/* A64 instructions. struct arch gives each function's contract. */
#pragma once

#include "arch/arch.h"

#define ARM64_INSTRUCTION_SIZE 4
#define ARM64_NOP 0xd503201f
#define ARM64_SVC_0 0xd4000001

/* DWARF's numbers, which are also perf's and, up to the stack pointer, those in an instruction. */
enum arm64_register {
    ARM64_FIRST_PRESERVED = 19,
    ARM64_FP = 29,
    ARM64_LR,
    ARM64_SP,
    ARM64_PC,
    ARM64_REGISTERS
};

/* The instruction that starts `at` bytes into the code. Past its end it is 0, which is undefined. */
static inline uint32_t arm64_word_at(struct bytes code, uint64_t at)
{
    return range_within(at, ARM64_INSTRUCTION_SIZE, code.size) ? load_u32(code.data + at) : 0;
}

static inline uint32_t arm64_field(uint32_t word, unsigned lowest_bit, unsigned width)
{
    return word >> lowest_bit & ((1U << width) - 1);
}

static inline int64_t arm64_signed_field(uint32_t word, unsigned lowest_bit, unsigned width)
{
    int64_t sign = INT64_C(1) << (width - 1);
    return (arm64_field(word, lowest_bit, width) ^ sign) - sign;
}

struct instruction arm64_decode_word(uint32_t word, uint64_t address);
struct instruction arm64_decode(const struct arch *arch, struct bytes code, uint64_t address);
bool arm64_takes_uprobe(struct bytes code);

bool arm64_disassemble(const struct arch *arch, struct bytes code, uint64_t address, bool intel,
                       struct instruction_text *out, struct error *err);

struct instruction arm64_follow(struct code_path *path, struct bytes code);
bool arm64_is_sigreturn(struct bytes code, uint64_t at);
bool arm64_lacks_frame_record(struct bytes code, uint64_t at);
