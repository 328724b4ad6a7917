/* arm64: its registers, direct calls and PLTs. */
#include "arch/arm64/instructions.h"

#include "arch/probe_abi.h"

#include <elf.h>

#define BTI_C 0xd503245f
#define STP_X16_X30 0xa9bf7bf0

static const uint8_t numbers[ARM64_REGISTERS] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                                 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                                 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32};

static uint64_t call_target(const uint8_t *call, uint64_t address)
{
    struct instruction instruction = arm64_decode_word(load_u32(call), address);
    return instruction.kind == INSTRUCTION_CALL ? instruction.target : 0;
}

static size_t find_call(struct bytes code, uint64_t address)
{
    for (size_t at = -address % ARM64_INSTRUCTION_SIZE; at < code.size; at += ARM64_INSTRUCTION_SIZE)
        if (arm64_word_at(code, at) >> 26 == 0x25)
            return at;
    return code.size;
}

static bool ends_in_indirect_call(struct bytes code)
{
    struct instruction last = arm64_decode_word(arm64_word_at(code, code.size - ARM64_INSTRUCTION_SIZE), 0);
    return code.size % ARM64_INSTRUCTION_SIZE == 0 && last.kind == INSTRUCTION_CALL && !last.target;
}

/* A signal's frame starts with a siginfo_t, the first fields of a ucontext_t, and the fault's address. */
static uint32_t sigcontext_offset(unsigned number)
{
    return 128 + 176 + 8 + 8 * number;
}

/* Entries grow with BTI and pointer authentication, but each ends in a jump and its padding. */
static size_t plt_entry_size(struct bytes rest, uint64_t sh_entsize)
{
    (void)sh_entsize;
    size_t size = 0;
    for (bool has_jumped = false; size < rest.size; size += ARM64_INSTRUCTION_SIZE) {
        uint32_t word = arm64_word_at(rest, size);
        if (has_jumped && word != ARM64_NOP)
            break;
        has_jumped |= arm64_decode_word(word, 0).kind == INSTRUCTION_INDIRECT_JUMP;
    }
    return size;
}

static size_t after_landing_pad(struct bytes code)
{
    return arm64_word_at(code, 0) == BTI_C ? ARM64_INSTRUCTION_SIZE : 0;
}

/* adrp x16, SLOT; ldr x17, [x16, :lo12:SLOT] */
static uint64_t plt_slot(const struct arch *arch, struct bytes entry, uint64_t address, uint64_t got)
{
    (void)arch;
    (void)got;
    size_t at = after_landing_pad(entry);
    uint32_t adrp = arm64_word_at(entry, at), ldr = arm64_word_at(entry, at + ARM64_INSTRUCTION_SIZE);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return 0;
    uint64_t pages = (uint64_t)arm64_signed_field(adrp, 5, 19) * 4 + arm64_field(adrp, 29, 2);
    return (((address + at) >> 12) + pages) * 4096 + arm64_field(ldr, 10, 12) * sizeof(uint64_t);
}

/* Only the first entry, which leads to the loader, pushes anything. */
static uint32_t plt_frame_size(const struct arch *arch, struct bytes plt, uint64_t into)
{
    size_t push = after_landing_pad(plt);
    bool has_pushed = arm64_word_at(plt, push) == STP_X16_X30 && into > push && into < plt_entry_size(plt, 0);
    return has_pushed ? 2U * arch->word_size : 0;
}

extern const struct evaluator_ops arm64_evaluator_ops;

const struct arch arch_arm64 = {
    .elf_machine = EM_AARCH64,
    .word_size = 8,
    .register_count = ARM64_REGISTERS,
    .stack_pointer = ARM64_SP,
    .frame_pointer = ARM64_FP,
    .instruction_pointer = ARM64_PC,
    .preserved_registers = 0x3ff80000, /* x19 to x29 */
    .perf_register_count = ARM64_REGISTERS,
    .dwarf_of_perf = numbers,
    .sample_regs_user = (UINT64_C(1) << ARM64_REGISTERS) - 1,
    .link_register = ARM64_LR,
    .perf_link_register = UINT64_C(1) << ARM64_LR,
    .signs_return_addresses = true,
    .call_size = ARM64_INSTRUCTION_SIZE,
    .find_call = find_call,
    .call_target = call_target,
    .ends_in_indirect_call = ends_in_indirect_call,
    .decode = arm64_decode,
    .disassemble = arm64_disassemble,
    .takes_uprobe = arm64_takes_uprobe,
    .uprobe_return_address = "%x30",
    .uprobe_goroutine = "%x28",
    .probe_abi = &probe_abi_arm64,
    .plt_entry_size = plt_entry_size,
    .plt_slot = plt_slot,
    .plt_frame_size = plt_frame_size,
    .follow = arm64_follow,
    .system_call_register = 8,
    .exit_call = 93,
    .is_sigreturn = arm64_is_sigreturn,
    .sigcontext_offset = sigcontext_offset,
    .lacks_frame_record = arm64_lacks_frame_record,
#ifdef __aarch64__
    .evaluator = &arm64_evaluator_ops,
#endif
};
