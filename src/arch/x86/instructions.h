/* x86 instructions, in 64-bit and 32-bit mode. struct arch gives each function's contract. */
#pragma once

#include "arch/arch.h"

#define X86_LOCK_PREFIX 0xf0

struct instruction x86_decode(const struct arch *arch, struct bytes code, uint64_t address);
struct instruction x86_follow(struct code_path *path, struct bytes code);
bool x86_disassemble(const struct arch *arch, struct bytes code, uint64_t address, bool intel,
                     struct instruction_text *out, struct error *err);
