/* What an A64 instruction does to the stack pointer, and to the values that a return needs. */
#include "arch/arm64/instructions.h"
#include "arch/code_path.h"

#define MAX_PROLOGUE 32

#define MOV_X8_RT_SIGRETURN 0xd2801168
#define AUTIA1716 0xd503219f
#define BR_X17 0xd61f0220

/* Where 31 is the zero register. */
static struct frame_value get_general(const struct code_path *path, unsigned number)
{
    return number == ARM64_SP ? value_of_constant(0) : path->registers[number];
}

static void set_general(struct code_path *path, unsigned number, struct frame_value value)
{
    if (number != ARM64_SP)
        path->registers[number] = value;
}

/* A load or a store of one register or two, at a register plus a constant. */
struct transfer {
    unsigned count;
    int64_t offset;
    bool is_load, is_whole_register, writes_back, adds_after;
};

static bool decode_transfer(uint32_t word, struct transfer *out)
{
    unsigned size = word >> 30, operation = arm64_field(word, 22, 2);
    if ((word & 0x3a000000) == 0x28000000) {
        unsigned mode = arm64_field(word, 23, 2), scale = arm64_field(word, 26, 1) ? size : size / 2;
        *out = (struct transfer){
            2, arm64_signed_field(word, 15, 7) * (4 << scale), operation & 1, size == 2, mode & 1, mode == 1};
        return true;
    }
    bool is_prefetch = size == 3 && operation == 2;
    *out = (struct transfer){!is_prefetch, arm64_field(word, 10, 12) << size, operation, size == 3};
    if ((word & 0x3b200000) != 0x38000000)
        return (word & 0x3b000000) == 0x39000000;
    out->offset = arm64_signed_field(word, 12, 9);
    out->writes_back = arm64_field(word, 10, 1);
    out->adds_after = arm64_field(word, 10, 2) == 1;
    return true;
}

static void run_load_or_store(struct code_path *path, uint32_t word)
{
    const unsigned numbers[] = {arm64_field(word, 0, 5), arm64_field(word, 10, 5)},
                   base = arm64_field(word, 5, 5);
    struct frame_value before = path->registers[base];
    bool is_vector = arm64_field(word, 26, 1);
    struct transfer transfer;
    if (!decode_transfer(word, &transfer)) {
        if ((word & 0xbe800000) == 0x0c800000) /* ld1, st1 and so on, which then move their base */
            code_path_set(path, base, VALUE_UNKNOWN);
        else if (!is_vector && numbers[0] < ARM64_FIRST_PRESERVED)
            set_general(path, numbers[0], VALUE_UNKNOWN);
        return;
    }
    for (unsigned i = 0; i < transfer.count && !is_vector; i++) {
        struct frame_value address = value_plus(before, (transfer.adds_after ? 0 : transfer.offset) + 8 * i);
        if (transfer.is_load)
            set_general(path, numbers[i],
                        transfer.is_whole_register ? code_path_load(path, address, numbers[i])
                                                   : VALUE_UNKNOWN);
        else if (transfer.is_whole_register)
            code_path_store(path, address, get_general(path, numbers[i]));
    }
    if (transfer.writes_back)
        code_path_set(path, base, value_plus(before, transfer.offset));
}

static bool is_add_or_sub_immediate(uint32_t word)
{
    return (word & 0xbf800000) == 0x91000000;
}

static bool may_write_stack_pointer(uint32_t word)
{
    bool is_arithmetic = (word & 0x3f000000) == 0x11000000 || (word & 0x3f200000) == 0x0b200000;
    bool is_logical = (word & 0x1f800000) == 0x12000000 && arm64_field(word, 29, 2) != 3;
    return is_arithmetic || is_logical;
}

static struct frame_value compute(struct code_path *path, uint32_t word)
{
    struct frame_value first = path->registers[arm64_field(word, 5, 5)];
    struct frame_value second = get_general(path, arm64_field(word, 16, 5));
    int64_t sign = arm64_field(word, 30, 1) ? -1 : 1;
    if (is_add_or_sub_immediate(word))
        return value_plus(first, sign * (arm64_field(word, 10, 12) << 12 * arm64_field(word, 22, 1)));
    if ((word & 0xbfe0fc00) == 0x8b206000 && value_is_constant(second)) /* add or sub a constant */
        return value_plus(first, sign * second.offsets[0]);
    if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov a register */
        return second;
    if ((word & 0x7fe00000) == 0x52800000) /* mov 16 bits */
        return value_of_constant(arm64_field(word, 5, 16));
    if ((word & 0xffff8000) == 0xdac10000) /* sign a pointer, or check it */
        return path->registers[arm64_field(word, 0, 5)];
    if ((word & 0xff800000) == 0x92000000) /* and */
        return code_path_opaque(path);
    return VALUE_UNKNOWN;
}

static void run_plain(struct code_path *path, uint32_t word)
{
    unsigned result = arm64_field(word, 0, 5);
    if ((word & 0x0a000000) == 0x08000000) {
        run_load_or_store(path, word);
    } else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000) {
        if (result != ARM64_SP || may_write_stack_pointer(word))
            code_path_set(path, result, compute(path, word));
    } else if ((word & 0xffa0f800) == 0x04205000) { /* addvl, addpl */
        code_path_set(path, result, VALUE_UNKNOWN);
    }
}

/* A loop that probes a large frame ends in "cmp sp, LIMIT; b.ne". */
static bool ends_probe_loop(uint32_t word, uint32_t next)
{
    return (word & 0xffe0ffff) == 0xeb2063ff && (next & 0xff80001f) == 0x54800001;
}

/* Any other jump through x17 may be a switch. */
static bool ends_plt_entry(uint32_t word, uint32_t next)
{
    bool adds_to_x16 = (word & 0xffc003ff) == 0x91000210;
    return next == BR_X17 && (adds_to_x16 || word == AUTIA1716);
}

struct instruction arm64_follow(struct code_path *path, struct bytes code)
{
    uint32_t word = arm64_word_at(code, 0), next = arm64_word_at(code, ARM64_INSTRUCTION_SIZE);
    struct instruction instruction = arm64_decode(path->arch, code, path->at);
    if (ends_probe_loop(word, next)) {
        code_path_set(path, ARM64_SP, path->registers[arm64_field(word, 16, 5)]);
        instruction.size += ARM64_INSTRUCTION_SIZE;
    } else if (ends_plt_entry(word, next)) {
        instruction.kind = INSTRUCTION_INDIRECT_JUMP;
        instruction.is_plt_jump = true;
    } else if (instruction.kind == INSTRUCTION_PLAIN) {
        run_plain(path, word);
    }
    return instruction;
}

static bool starts_sigreturn(struct bytes code, uint64_t at)
{
    return arm64_word_at(code, at) == MOV_X8_RT_SIGRETURN &&
           arm64_word_at(code, at + ARM64_INSTRUCTION_SIZE) == ARM64_SVC_0;
}

bool arm64_is_sigreturn(struct bytes code, uint64_t at)
{
    return starts_sigreturn(code, at) || starts_sigreturn(code, at - ARM64_INSTRUCTION_SIZE);
}

static bool sets_frame_pointer_later(struct bytes code, uint64_t at)
{
    for (unsigned count = 0; count < MAX_PROLOGUE; count++, at += ARM64_INSTRUCTION_SIZE) {
        uint32_t word = arm64_word_at(code, at);
        if (!word || arm64_decode_word(word, at).kind != INSTRUCTION_PLAIN)
            return false;
        if (is_add_or_sub_immediate(word) && arm64_field(word, 0, 10) == (ARM64_SP << 5 | ARM64_FP))
            return true;
    }
    return false;
}

static bool has_popped_frame_record(struct bytes code, uint64_t at)
{
    for (unsigned count = 0; count < MAX_PROLOGUE; count++) {
        uint32_t word = arm64_word_at(code, at -= ARM64_INSTRUCTION_SIZE);
        enum instruction_kind kind = arm64_decode_word(word, at).kind;
        if (!word || (kind != INSTRUCTION_PLAIN && kind != INSTRUCTION_CONDITIONAL))
            return false;
        if ((word & 0xfe407fff) == 0xa8407bfd) /* ldp x29, x30 from the stack */
            return true;
    }
    return false;
}

bool arm64_lacks_frame_record(struct bytes code, uint64_t at)
{
    at -= at % ARM64_INSTRUCTION_SIZE;
    return sets_frame_pointer_later(code, at) || has_popped_frame_record(code, at);
}
