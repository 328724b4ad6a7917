#include "arch/x86/decoder.h"

#include "base/text.h"

#include <stdio.h>

static enum instruction_kind kind_of(const ZydisDecodedInstruction *decoded, bool direct)
{
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_CALL:
        return INSTRUCTION_CALL;
    case ZYDIS_CATEGORY_RET:
        return INSTRUCTION_RETURN;
    case ZYDIS_CATEGORY_UNCOND_BR:
        if (decoded->mnemonic != ZYDIS_MNEMONIC_JMP)
            return INSTRUCTION_PLAIN;
        return direct ? INSTRUCTION_JUMP : INSTRUCTION_INDIRECT_JUMP;
    case ZYDIS_CATEGORY_COND_BR:
        return direct ? INSTRUCTION_CONDITIONAL : INSTRUCTION_PLAIN;
    default:
        return INSTRUCTION_PLAIN;
    }
}

void x86_set_up_decoder(ZydisDecoder *decoder, const struct arch *arch)
{
    bool is_64_bit = arch->word_size == 8;
    ZydisDecoderInit(decoder, is_64_bit ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                     is_64_bit ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
}

/* jmp *slot(%rip); and on i386 jmp *slot, or jmp *slot(%ebx). */
static bool is_plt_jump(const ZydisDecodedInstruction *decoded)
{
    unsigned mod = decoded->raw.modrm.mod, rm = decoded->raw.modrm.rm;
    return (mod == 0 && rm == 5) ||
           (decoded->machine_mode != ZYDIS_MACHINE_MODE_LONG_64 && mod == 2 && rm == 3);
}

struct instruction x86_describe(const ZydisDecodedInstruction *decoded, uint64_t address)
{
    ZydisMnemonic mnemonic = decoded->mnemonic;
    bool direct = decoded->raw.imm[0].is_relative;
    enum instruction_kind kind = kind_of(decoded, direct);
    bool has_slot = (kind == INSTRUCTION_CALL || kind == INSTRUCTION_INDIRECT_JUMP) &&
                    decoded->machine_mode == ZYDIS_MACHINE_MODE_LONG_64 && is_plt_jump(decoded);
    return (struct instruction){
        .size = decoded->length,
        .kind = kind,
        .target = direct ? address + decoded->length + (uint64_t)decoded->raw.imm[0].value.s : 0,
        .slot = has_slot ? address + decoded->length + (uint64_t)decoded->raw.disp.value : 0,
        .is_trap = mnemonic == ZYDIS_MNEMONIC_HLT || mnemonic == ZYDIS_MNEMONIC_INT3 ||
                   mnemonic == ZYDIS_MNEMONIC_UD1 || mnemonic == ZYDIS_MNEMONIC_UD2,
        .is_padding = mnemonic == ZYDIS_MNEMONIC_NOP,
        .is_system_call = mnemonic == ZYDIS_MNEMONIC_SYSCALL || mnemonic == ZYDIS_MNEMONIC_INT,
        .is_plt_jump = kind == INSTRUCTION_INDIRECT_JUMP && is_plt_jump(decoded),
    };
}

struct instruction x86_decode(const struct arch *arch, struct bytes code, uint64_t address)
{
    /* A lock prefix counts as an instruction, as it does for LLVM. glibc has jumps over one. */
    if (code.size && code.data[0] == X86_LOCK_PREFIX)
        return (struct instruction){.size = 1};
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    x86_set_up_decoder(&decoder, arch);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code.data, code.size, &decoded)))
        return (struct instruction){0};
    return x86_describe(&decoded, address);
}

static void set_up_formatter(ZydisFormatter *formatter, bool intel)
{
    static const struct {
        ZydisFormatterProperty property;
        ZyanUPointer value;
    } settings[] = {
        {ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE},
        {ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED},
    };
    ZydisFormatterInit(formatter, intel ? ZYDIS_FORMATTER_STYLE_INTEL : ZYDIS_FORMATTER_STYLE_ATT);
    for (size_t i = 0; i < countof(settings); i++)
        ZydisFormatterSetProperty(formatter, settings[i].property, settings[i].value);
}

static bool uses_vectors(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands)
{
    for (size_t i = 0; i < decoded->operand_count_visible; i++)
        if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[i].reg.value >= ZYDIS_REGISTER_XMM0 &&
            operands[i].reg.value <= ZYDIS_REGISTER_ZMM31)
            return true;
    return false;
}

/* Where the condition starts in a mnemonic, or 0 if it has none. */
static int condition_offset(ZydisInstructionCategory category)
{
    if (category == ZYDIS_CATEGORY_COND_BR)
        return strlen("j");
    if (category == ZYDIS_CATEGORY_SETCC)
        return strlen("set");
    return category == ZYDIS_CATEGORY_CMOV ? strlen("cmov") : 0;
}

/* Zydis has its own names for conditions, and sizes on vector instructions. People know those of objdump. */
static void respell(struct instruction_text *out, const ZydisDecodedInstruction *decoded,
                    const ZydisDecodedOperand *operands, bool intel)
{
    static const char *const conditions[][2] = {{"z", "e"},   {"nz", "ne"}, {"nb", "ae"},
                                                {"nbe", "a"}, {"nl", "ge"}, {"nle", "g"}};
    const char *mnemonic = ZydisMnemonicGetString(decoded->mnemonic), *start = strstr(out->text, mnemonic);
    ZydisInstructionCategory category = decoded->meta.category;
    int stem = condition_offset(category);
    bool is_indirect = !intel && kind_of(decoded, false) != INSTRUCTION_PLAIN &&
                       category != ZYDIS_CATEGORY_RET && !decoded->raw.imm[0].is_relative;
    if (start && decoded->mnemonic == ZYDIS_MNEMONIC_NOP)
        out->text[start - out->text + strlen(mnemonic)] = '\0';
    if (!start || !(stem || is_indirect || uses_vectors(decoded, operands)))
        return;
    const char *ending = mnemonic + stem, *rest = strchrnul(start, ' ');
    for (size_t i = 0; stem && i < countof(conditions); i++)
        if (text_equal(ending, conditions[i][0]))
            ending = conditions[i][1];
    AUTO_FREE char *text = memory_format("%.*s%s%s%s", (int)(start - out->text) + stem, out->text, ending,
                                         is_indirect ? " *" : "", rest + (is_indirect && *rest));
    snprintf(out->text, sizeof out->text, "%s", text);
}

bool x86_disassemble(const struct arch *arch, struct bytes code, uint64_t address, bool intel,
                     struct instruction_text *out, struct error *err)
{
    (void)err;
    ZydisDecoder decoder;
    ZydisFormatter formatter;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    x86_set_up_decoder(&decoder, arch);
    set_up_formatter(&formatter, intel);
    *out = (struct instruction_text){0};
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size, &decoded, operands)) ||
        !ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&formatter, &decoded, operands,
                                                      decoded.operand_count_visible, out->text,
                                                      sizeof out->text, address, NULL))) {
        snprintf(out->text, sizeof out->text, ".byte 0x%02x", code.data[0]);
        out->size = 1;
        return true;
    }
    out->size = decoded.length;
    respell(out, &decoded, operands, intel);
    for (const ZydisDecodedOperand *operand = operands; operand < operands + decoded.operand_count_visible;
         operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative)
            out->target = address + decoded.length + (uint64_t)operand->imm.value.s;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP)
            out->datum = address + decoded.length + (uint64_t)operand->mem.disp.value;
    }
    return true;
}
