/* Deciding, once for each instruction, how to evaluate it. */
#include "arch/x86/evaluator.h"

#ifdef __x86_64__

#include <Zydis/Zydis.h>
#include <string.h>

#define OPCODE_RETURN 0xc3

struct decoded {
    ZydisDecodedInstruction whole;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    uint64_t next; /* the address after it */
};

/* X86_ZERO for anything but a general register. */
static uint8_t number_of(ZydisRegister name)
{
    ZydisRegister widest = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return ZydisRegisterGetClass(widest) == ZYDIS_REGCLASS_GPR64 ? (uint8_t)ZydisRegisterGetId(widest)
                                                                 : X86_ZERO;
}

static uint64_t mask_of(unsigned bits)
{
    return UINT64_MAX >> (64 - bits);
}

static bool read_operand(const struct decoded *in, const ZydisDecodedOperand *from, struct x86_operand *out)
{
    *out = (struct x86_operand){
        .mask = mask_of(in->whole.stack_width), .segment = X86_ZERO, .base = X86_ZERO, .index = X86_ZERO};
    if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        out->constant = from->imm.value.u + (from->imm.is_relative ? in->next : 0);
        return true;
    }
    if (from->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return (out->base = number_of(from->reg.value)) != X86_ZERO;
    if (from->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return false;
    bool relative = from->mem.base == ZYDIS_REGISTER_RIP || from->mem.base == ZYDIS_REGISTER_EIP;
    out->constant = (uint64_t)from->mem.disp.value + (relative ? in->next : 0);
    out->mask = mask_of(in->whole.address_width);
    out->base = number_of(from->mem.base);
    out->index = number_of(from->mem.index);
    out->scale = from->mem.scale;
    if (from->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
        return true;
    if (from->mem.segment == ZYDIS_REGISTER_FS || from->mem.segment == ZYDIS_REGISTER_GS)
        out->segment = from->mem.segment == ZYDIS_REGISTER_FS ? X86_FS_BASE : X86_GS_BASE;
    out->size = (uint8_t)(from->size / 8);
    out->written = from->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    return from->mem.type == ZYDIS_MEMOP_TYPE_MEM && from->size >= 8 && from->size <= 8 * X86_WIDEST_OPERAND;
}

/* Instructions whose results follow from their operands alone. Nothing else is ever run here. */
static bool is_pure(const struct decoded *in)
{
    static const ZydisInstructionCategory categories[] = {
        ZYDIS_CATEGORY_DATAXFER,    ZYDIS_CATEGORY_BINARY,    ZYDIS_CATEGORY_LOGICAL,
        ZYDIS_CATEGORY_SHIFT,       ZYDIS_CATEGORY_ROTATE,    ZYDIS_CATEGORY_CMOV,
        ZYDIS_CATEGORY_SETCC,       ZYDIS_CATEGORY_CONVERT,   ZYDIS_CATEGORY_BITBYTE,
        ZYDIS_CATEGORY_BMI1,        ZYDIS_CATEGORY_BMI2,      ZYDIS_CATEGORY_LZCNT,
        ZYDIS_CATEGORY_ADOX_ADCX,   ZYDIS_CATEGORY_SEMAPHORE, ZYDIS_CATEGORY_FLAGOP,
        ZYDIS_CATEGORY_X87_ALU,     ZYDIS_CATEGORY_FCMOV,     ZYDIS_CATEGORY_MMX,
        ZYDIS_CATEGORY_SSE,         ZYDIS_CATEGORY_STTNI,     ZYDIS_CATEGORY_LOGICAL_FP,
        ZYDIS_CATEGORY_AVX,         ZYDIS_CATEGORY_AVX2,      ZYDIS_CATEGORY_VFMA,
        ZYDIS_CATEGORY_FMA4,        ZYDIS_CATEGORY_BROADCAST, ZYDIS_CATEGORY_BLEND,
        ZYDIS_CATEGORY_AVX512,      ZYDIS_CATEGORY_KMASK,     ZYDIS_CATEGORY_AVX512_BITALG,
        ZYDIS_CATEGORY_AVX512_VBMI, ZYDIS_CATEGORY_VBMI2,     ZYDIS_CATEGORY_COMPRESS,
        ZYDIS_CATEGORY_EXPAND,      ZYDIS_CATEGORY_CONFLICT,  ZYDIS_CATEGORY_IFMA,
        ZYDIS_CATEGORY_FP16,        ZYDIS_CATEGORY_VEX,       ZYDIS_CATEGORY_AES,
        ZYDIS_CATEGORY_VAES,        ZYDIS_CATEGORY_PCLMULQDQ, ZYDIS_CATEGORY_VPCLMULQDQ,
        ZYDIS_CATEGORY_SHA,         ZYDIS_CATEGORY_GFNI,
    };
    switch (in->whole.mnemonic) {
    case ZYDIS_MNEMONIC_STD:
    case ZYDIS_MNEMONIC_CLD:
    case ZYDIS_MNEMONIC_STI:
    case ZYDIS_MNEMONIC_CLI:
        return false;
    case ZYDIS_MNEMONIC_BT:
    case ZYDIS_MNEMONIC_BTS:
    case ZYDIS_MNEMONIC_BTR:
    case ZYDIS_MNEMONIC_BTC:
        /* With a bit number in a register, these reach beyond their operand. */
        return in->operands[0].type != ZYDIS_OPERAND_TYPE_MEMORY ||
               in->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    default:
        for (size_t i = 0; i < countof(categories); i++)
            if (categories[i] == in->whole.meta.category)
                return !(in->whole.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED);
        return false;
    }
}

/* Notes what a register operand needs loaded. Returns false for a register that we do not carry. */
static bool mark_register(const ZydisDecodedOperand *operand, unsigned *used, uint8_t *state)
{
    ZydisRegister name = operand->reg.value;
    switch (ZydisRegisterGetClass(name)) {
    case ZYDIS_REGCLASS_GPR8:
    case ZYDIS_REGCLASS_GPR16:
    case ZYDIS_REGCLASS_GPR32:
    case ZYDIS_REGCLASS_GPR64:
        *used |= 1U << number_of(name);
        return number_of(name) != X86_SP || operand->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT;
    case ZYDIS_REGCLASS_X87:
    case ZYDIS_REGCLASS_MMX:
        *state |= X86_STATE_X87;
        return true;
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
    case ZYDIS_REGCLASS_MASK:
        *state |= X86_STATE_SSE;
        return true;
    default:
        *state |= name == ZYDIS_REGISTER_MXCSR ? X86_STATE_SSE : 0;
        return ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_FLAGS || name == ZYDIS_REGISTER_MXCSR ||
               name == ZYDIS_REGISTER_X87CONTROL || name == ZYDIS_REGISTER_X87STATUS ||
               name == ZYDIS_REGISTER_X87TAG;
    }
}

static bool mark_operands(const struct decoded *in, struct x86_instruction *out, unsigned *used)
{
    for (const ZydisDecodedOperand *operand = in->operands; operand < in->operands + in->whole.operand_count;
         operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            if (!mark_register(operand, used, &out->state))
                return false;
        } else if (operand->type != ZYDIS_OPERAND_TYPE_IMMEDIATE) {
            if (out->operand.size || operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN ||
                !read_operand(in, operand, &out->operand) || !out->operand.size)
                return false;
        }
    }
    /* Some, such as emms and vzeroupper, list no operand for what they change. */
    ZydisInstructionCategory category = in->whole.meta.category;
    if (category == ZYDIS_CATEGORY_X87_ALU || category == ZYDIS_CATEGORY_MMX)
        out->state |= X86_STATE_X87;
    if (in->whole.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
        (out->state || category == ZYDIS_CATEGORY_AVX))
        out->state |= X86_STATE_VECTORS;
    return true;
}

/* One of the first eight, since the others cannot share an instruction with ah, bh, ch or dh. */
static uint8_t take_spare(unsigned *used)
{
    unsigned spare = 0xffU & ~*used & ~(1U << X86_SP);
    uint8_t number = (uint8_t)(31 - __builtin_clz(spare));
    *used |= 1U << number;
    return number;
}

static void redirect_operand(ZydisEncoderOperand *operand, struct x86_instruction *out, unsigned *used)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        out->pointer = take_spare(used);
        operand->mem.base = ZydisRegisterEncode(ZYDIS_REGCLASS_GPR64, out->pointer);
        operand->mem.index = ZYDIS_REGISTER_NONE;
        operand->mem.scale = 0;
        operand->mem.displacement = 0;
    } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && number_of(operand->reg.value) == X86_SP) {
        if (out->stack == X86_SP)
            out->stack = take_spare(used);
        /* Each class lists its registers in the same order from the stack pointer on. */
        ZydisRegisterClass class = ZydisRegisterGetClass(operand->reg.value);
        operand->reg.value = class == ZYDIS_REGCLASS_GPR8 && out->stack > X86_SP
                                 ? (ZydisRegister)(ZYDIS_REGISTER_SPL + out->stack - X86_SP)
                                 : ZydisRegisterEncode(class, out->stack);
    }
}

static bool make_stub(const struct decoded *in, struct x86_instruction *out, uint8_t *stub)
{
    ZydisEncoderRequest request;
    unsigned used = 0;
    if (!is_pure(in) || !mark_operands(in, out, &used) ||
        ZYAN_FAILED(ZydisEncoderDecodedInstructionToEncoderRequest(
            &in->whole, in->operands, in->whole.operand_count_visible, &request)))
        return false;
    request.machine_mode = ZYDIS_MACHINE_MODE_LONG_64;
    request.prefixes = 0;
    request.address_size_hint = ZYDIS_ADDRESS_SIZE_HINT_NONE;
    out->pointer = X86_ZERO;
    out->stack = X86_SP;
    for (unsigned i = 0; i < request.operand_count; i++)
        redirect_operand(&request.operands[i], out, &used);
    uint8_t code[X86_STUB_SIZE];
    ZyanUSize length = ARCH_MAX_INSTRUCTION;
    if ((out->operand.size && out->pointer == X86_ZERO) ||
        ZYAN_FAILED(ZydisEncoderEncodeInstruction(&request, code, &length)))
        return false;
    memset(code + length, OPCODE_RETURN, sizeof code - length);
    memcpy(stub, code, sizeof code);
    return true;
}

/* For what moves the stack or the instruction pointer by a whole word, and has at most one operand. */
static enum x86_action with_operand(const struct decoded *in, struct x86_instruction *out,
                                    enum x86_action action)
{
    static const ZydisDecodedOperand zero = {.type = ZYDIS_OPERAND_TYPE_IMMEDIATE};
    if (in->whole.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
        in->whole.operand_width != in->whole.stack_width)
        return X86_END;
    return read_operand(in, in->whole.operand_count_visible ? in->operands : &zero, &out->operand)
               ? action
               : X86_LEAVE_TO_THREAD;
}

static enum x86_action choose_for_condition(const struct decoded *in, struct x86_instruction *out)
{
    const ZydisDecodedInstruction *whole = &in->whole;
    unsigned row = whole->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80;
    out->condition = whole->opcode & 0xf;
    out->width = whole->address_width / 8;
    if ((whole->opcode & 0xf0) == row)
        return with_operand(in, out, X86_BRANCH_IF);
    bool tests_count = whole->mnemonic == ZYDIS_MNEMONIC_JRCXZ || whole->mnemonic == ZYDIS_MNEMONIC_JECXZ;
    return tests_count ? with_operand(in, out, X86_BRANCH_IF_NO_COUNT) : X86_END;
}

static enum x86_action choose_for_string(const struct decoded *in, struct x86_instruction *out)
{
    const ZydisDecodedInstruction *whole = &in->whole;
    unsigned operation = whole->opcode & 0xfe;
    out->repeats = whole->attributes & ZYDIS_ATTRIB_HAS_REP;
    if (whole->address_width != whole->stack_width ||
        (whole->attributes & (ZYDIS_ATTRIB_HAS_SEGMENT | ZYDIS_ATTRIB_HAS_REPNE)))
        return X86_LEAVE_TO_THREAD;
    if (operation == 0xa4)
        return X86_COPY;
    return operation == 0xaa ? X86_FILL : X86_LEAVE_TO_THREAD;
}

static enum x86_action choose_by_category(const struct decoded *in, struct x86_instruction *out,
                                          uint8_t *stub)
{
    switch (in->whole.meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_PREFETCH:
        return X86_NOTHING;
    case ZYDIS_CATEGORY_COND_BR:
        return choose_for_condition(in, out);
    case ZYDIS_CATEGORY_STRINGOP:
        return choose_for_string(in, out);
    case ZYDIS_CATEGORY_UNCOND_BR:
    case ZYDIS_CATEGORY_RET:
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT:
        return X86_END;
    default:
        return make_stub(in, out, stub) ? X86_RUN_STUB : X86_LEAVE_TO_THREAD;
    }
}

/* The whole of a 32-bit or 64-bit general register. */
static bool is_word_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size >= 32 &&
           number_of(operand->reg.value) != X86_ZERO;
}

/* These are a third of all instructions, and need no flags, so a stub would be most of their cost. */
static enum x86_action choose_for_move(const struct decoded *in, struct x86_instruction *out, uint8_t *stub)
{
    const ZydisDecodedOperand *to = &in->operands[0], *from = &in->operands[1];
    bool is_whole_value = from->type != ZYDIS_OPERAND_TYPE_REGISTER || is_word_register(from);
    if (is_word_register(to) && is_whole_value && read_operand(in, from, &out->operand))
        return X86_MOVE;
    if (to->type == ZYDIS_OPERAND_TYPE_MEMORY && is_word_register(from) &&
        read_operand(in, to, &out->operand)) {
        out->target = number_of(from->reg.value);
        return X86_STORE;
    }
    out->operand = (struct x86_operand){0};
    return choose_by_category(in, out, stub);
}

static enum x86_action choose(const struct decoded *in, struct x86_instruction *out, uint8_t *stub)
{
    const ZydisDecodedOperand *first = &in->operands[0];
    out->width = in->whole.operand_width / 8;
    out->target = first->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(first->reg.value) : X86_ZERO;
    switch (in->whole.mnemonic) {
    case ZYDIS_MNEMONIC_ENDBR32:
    case ZYDIS_MNEMONIC_ENDBR64:
    case ZYDIS_MNEMONIC_LFENCE:
    case ZYDIS_MNEMONIC_MFENCE:
    case ZYDIS_MNEMONIC_SFENCE:
        return X86_NOTHING;
    case ZYDIS_MNEMONIC_JMP:
        return with_operand(in, out, X86_JUMP);
    case ZYDIS_MNEMONIC_CALL:
        return with_operand(in, out, X86_CALL);
    case ZYDIS_MNEMONIC_RET:
        return with_operand(in, out, X86_RETURN);
    case ZYDIS_MNEMONIC_PUSH:
        return with_operand(in, out, X86_PUSH);
    case ZYDIS_MNEMONIC_POP:
        return out->target == X86_ZERO ? X86_LEAVE_TO_THREAD : with_operand(in, out, X86_POP);
    case ZYDIS_MNEMONIC_LEAVE:
        return with_operand(in, out, X86_LEAVE);
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
        return choose_for_move(in, out, stub);
    case ZYDIS_MNEMONIC_LEA:
        return out->width >= 4 && read_operand(in, first + 1, &out->operand) ? X86_MOVE : X86_LEAVE_TO_THREAD;
    case ZYDIS_MNEMONIC_SYSCALL:
        return in->whole.stack_width == 64 ? X86_SYSTEM_CALL : X86_END;
    case ZYDIS_MNEMONIC_POPF:
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ: /* it may set the trap flag, and then the debug traps are the program's */
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return X86_END;
    default:
        return choose_by_category(in, out, stub);
    }
}

void x86_translate(struct x86_instruction *out, const uint8_t *bytes, size_t size, uint64_t address,
                   bool wide, uint8_t stub[X86_STUB_SIZE])
{
    ZydisDecoder decoder;
    struct decoded in;
    ZydisDecoderInit(&decoder, wide ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
                     wide ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    *out = (struct x86_instruction){X86_END, .wide = wide};
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &in.whole, in.operands)))
        return;
    out->length = in.whole.length;
    memcpy(out->bytes, bytes, out->length);
    in.next = address + out->length;
    out->action = (uint8_t)choose(&in, out, stub);
}

#endif
