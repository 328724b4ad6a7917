/* What an x86 instruction does to the stack pointer, and to the values that a return needs. */
#include "arch/code_path.h"
#include "arch/x86/decoder.h"

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* The DWARF number of the general register that this is, or is part of. */
static unsigned number_of(const struct arch *arch, ZydisRegister part)
{
    static const uint8_t numbers_64[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return ARCH_NO_REGISTER;
    return arch->word_size == 8 ? numbers_64[whole - ZYDIS_REGISTER_RAX] : whole - ZYDIS_REGISTER_RAX;
}

static unsigned register_of(const struct code_path *path, const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(path->arch, operand->reg.value)
                                                        : ARCH_NO_REGISTER;
}

static bool is_word(const struct code_path *path, const ZydisDecodedOperand *operand)
{
    return operand->size == 8 * path->arch->word_size;
}

static struct frame_value address_of(const struct code_path *path, const ZydisDecodedOperand *operand)
{
    unsigned base = number_of(path->arch, operand->mem.base);
    if (base == ARCH_NO_REGISTER || operand->mem.index != ZYDIS_REGISTER_NONE ||
        operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
        return VALUE_UNKNOWN;
    return value_plus(path->registers[base], operand->mem.disp.value);
}

/* `destination` is the register that the value is for, if any. */
static struct frame_value read_operand(const struct code_path *path, const ZydisDecodedOperand *operand,
                                       unsigned destination)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return value_of_constant(operand->imm.value.s);
    if (!is_word(path, operand))
        return VALUE_UNKNOWN;
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return code_path_load(path, address_of(path, operand), destination);
    unsigned number = register_of(path, operand);
    return number == ARCH_NO_REGISTER ? VALUE_UNKNOWN : path->registers[number];
}

static void write_operand(struct code_path *path, const ZydisDecodedOperand *operand,
                          struct frame_value value)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && is_word(path, operand))
        code_path_store(path, address_of(path, operand), value);
    unsigned number = register_of(path, operand);
    if (number == ARCH_NO_REGISTER)
        return;
    /* Writing 32 bits clears the rest, and writing fewer keeps it. */
    bool rest_is_zero = operand->size == 32 || value_equals(path->registers[number], value_of_constant(0));
    bool fits = is_word(path, operand) || (value_is_constant(value) && value.offsets[0] >= 0 && rest_is_zero);
    code_path_set(path, number, fits ? value : VALUE_UNKNOWN);
}

static struct frame_value move_stack(struct code_path *path, int64_t amount)
{
    unsigned number = path->arch->stack_pointer;
    code_path_set(path, number, value_plus(path->registers[number], amount));
    return path->registers[number];
}

static void push(struct code_path *path, struct frame_value value)
{
    code_path_store(path, move_stack(path, -path->arch->word_size), value);
}

static struct frame_value pop(struct code_path *path, unsigned destination)
{
    struct frame_value value = code_path_load(path, path->registers[path->arch->stack_pointer], destination);
    move_stack(path, path->arch->word_size);
    return value;
}

static struct frame_value add(struct frame_value first, struct frame_value second, int64_t sign)
{
    return value_is_constant(second) ? value_plus(first, sign * second.offsets[0]) : VALUE_UNKNOWN;
}

static void forget_results(struct code_path *path, const struct decoded *decoded)
{
    for (const ZydisDecodedOperand *operand = decoded->operands;
         operand < decoded->operands + decoded->instruction.operand_count; operand++)
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
            operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
            write_operand(path, operand, VALUE_UNKNOWN);
}

static void run_plain(struct code_path *path, const struct decoded *decoded)
{
    const ZydisDecodedOperand *first = &decoded->operands[0], *second = &decoded->operands[1];
    unsigned destination = register_of(path, first), frame_pointer = path->arch->frame_pointer;
    ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
    struct frame_value old;
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
        push(path,
             mnemonic == ZYDIS_MNEMONIC_PUSH ? read_operand(path, first, ARCH_NO_REGISTER) : VALUE_UNKNOWN);
        break;
    case ZYDIS_MNEMONIC_POP:
        write_operand(path, first, pop(path, destination));
        break;
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ:
        pop(path, ARCH_NO_REGISTER);
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        code_path_set(path, path->arch->stack_pointer, path->registers[frame_pointer]);
        code_path_set(path, frame_pointer, pop(path, frame_pointer));
        break;
    case ZYDIS_MNEMONIC_MOV:
        write_operand(path, first, read_operand(path, second, destination));
        break;
    case ZYDIS_MNEMONIC_XCHG:
        old = read_operand(path, first, ARCH_NO_REGISTER);
        write_operand(path, first, read_operand(path, second, destination));
        write_operand(path, second, old);
        break;
    case ZYDIS_MNEMONIC_LEA:
        write_operand(path, first, address_of(path, second));
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        write_operand(path, first,
                      add(read_operand(path, first, ARCH_NO_REGISTER),
                          read_operand(path, second, ARCH_NO_REGISTER),
                          mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1));
        break;
    case ZYDIS_MNEMONIC_AND:
        write_operand(path, first, code_path_opaque(path));
        break;
    case ZYDIS_MNEMONIC_XOR:
        write_operand(path, first,
                      destination == register_of(path, second) ? value_of_constant(0) : VALUE_UNKNOWN);
        break;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
        break;
    default:
        forget_results(path, decoded);
    }
}

/* A loop that probes a large frame ends in "cmp LIMIT, %rsp; jne". Returns the limit's register. */
static unsigned probe_limit(const struct code_path *path, const struct decoded *decoded, struct bytes code)
{
    size_t size = decoded->instruction.length;
    if (decoded->instruction.mnemonic != ZYDIS_MNEMONIC_CMP ||
        register_of(path, &decoded->operands[0]) != path->arch->stack_pointer || code.size < size + 2 ||
        code.data[size] != 0x75 || (int8_t)code.data[size + 1] >= 0)
        return ARCH_NO_REGISTER;
    return register_of(path, &decoded->operands[1]);
}

struct instruction x86_follow(struct code_path *path, struct bytes code)
{
    ZydisDecoder decoder;
    struct decoded decoded;
    x86_set_up_decoder(&decoder, path->arch);
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, code.data, code.size, &decoded.instruction, decoded.operands)))
        return (struct instruction){0};
    struct instruction instruction = x86_describe(&decoded.instruction, path->at);
    unsigned limit = probe_limit(path, &decoded, code);
    if (limit != ARCH_NO_REGISTER) {
        code_path_set(path, path->arch->stack_pointer, path->registers[limit]);
        instruction.size += 2;
    } else if (instruction.kind == INSTRUCTION_CALL && instruction.target == path->at + instruction.size &&
               path->arch->word_size == 4) {
        push(path, VALUE_UNKNOWN); /* how i386 code finds its own address */
        instruction.kind = INSTRUCTION_PLAIN;
    } else if (instruction.kind == INSTRUCTION_PLAIN) {
        run_plain(path, &decoded);
    }
    return instruction;
}
