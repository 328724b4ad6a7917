/* Branches have a handful of fixed encodings, so they need no library, and later extensions do no harm. */
#include "arch/arm64/instructions.h"

static bool is_branch_to_register(uint32_t word)
{
    return (word & 0xfe000000) == 0xd6000000;
}

static enum instruction_kind kind_of_branch_to_register(uint32_t word)
{
    static const enum instruction_kind kinds[] = {INSTRUCTION_INDIRECT_JUMP, INSTRUCTION_CALL,
                                                  INSTRUCTION_RETURN};
    unsigned operation = arm64_field(word, 21, 3);
    return operation < countof(kinds) ? kinds[operation] : INSTRUCTION_INDIRECT_JUMP;
}

static uint64_t relative(uint32_t word, uint64_t address, unsigned lowest_bit, unsigned width)
{
    return address + (uint64_t)arm64_signed_field(word, lowest_bit, width) * ARM64_INSTRUCTION_SIZE;
}

struct instruction arm64_decode_word(uint32_t word, uint64_t address)
{
    struct instruction out = {
        ARM64_INSTRUCTION_SIZE,
        .is_trap = word >> 21 == 0x6a1 || word >> 21 == 0x6a2 || word >> 16 == 0, /* brk, hlt, udf */
        .is_padding = word == ARM64_NOP,
        .is_system_call = word == ARM64_SVC_0,
        .return_register = (word & 0xfffffc1f) == 0xd65f0000 ? (uint8_t)arm64_field(word, 5, 5) : ARM64_LR,
    };
    if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
        out.kind = word >> 31 ? INSTRUCTION_CALL : INSTRUCTION_JUMP;
        out.target = relative(word, address, 0, 26);
    } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) { /* b.cond, cbz */
        out.kind = INSTRUCTION_CONDITIONAL;
        out.target = relative(word, address, 5, 19);
    } else if ((word & 0x7e000000) == 0x36000000) { /* tbz */
        out.kind = INSTRUCTION_CONDITIONAL;
        out.target = relative(word, address, 5, 14);
    } else if (is_branch_to_register(word)) {
        out.kind = kind_of_branch_to_register(word);
    } else if ((word & 0x3b000000) == 0x18000000 && word >> 30 != 3) { /* ldr from a literal pool */
        bool is_ldrsw = word >> 24 == 0x98;
        out.literal = relative(word, address, 5, 19);
        out.literal_size = (uint8_t)(is_ldrsw ? 4 : 4 << (word >> 30));
    }
    return out;
}

struct instruction arm64_decode(const struct arch *arch, struct bytes code, uint64_t address)
{
    (void)arch;
    if (code.size < ARM64_INSTRUCTION_SIZE || address % ARM64_INSTRUCTION_SIZE)
        return (struct instruction){0};
    return arm64_decode_word(load_u32(code.data), address);
}

/* The kernel can neither step these elsewhere nor simulate them. */
bool arm64_takes_uprobe(struct bytes code)
{
    uint32_t word = arm64_word_at(code, 0);
    bool authenticates = is_branch_to_register(word) && arm64_field(word, 11, 1);
    bool is_exclusive = (word & 0x3f800000) == 0x08000000;
    bool is_exception = word >> 24 == 0xd4;
    bool is_msr = (word & 0xfff00000) == 0xd5100000 || (word & 0xfff8f01f) == 0xd500401f;
    bool waits = (word & 0xffffff1f) == 0xd503201f && arm64_field(word, 5, 3) && arm64_field(word, 5, 3) < 6;
    return word && !authenticates && !is_exclusive && !is_exception && !is_msr && !waits;
}
