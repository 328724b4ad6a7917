/*
 * The frame of code that has no CFI, such as the vDSO's.
 *
 * It follows the instructions forwards to a return, and keeps each register as an expression in what the
 * registers were at the start. So it needs no symbols. A path that runs past a call that never returns has
 * lost the link register, and is dropped.
 */
#include "arch/arm64/instructions.h"

#include "base/map.h"
#include "base/memory.h"

#define MAX_STEPS 8192
#define MAX_SLOTS 24
#define MAX_PROLOGUE 32

#define MOV_X8_RT_SIGRETURN 0xd2801168
#define SVC_0 0xd4000001
#define BR_X17 0xd61f0220

#define UNKNOWN ((struct frame_value){FRAME_VALUE_UNKNOWN})

/* A word that a path has stored. */
struct slot {
    struct frame_value address, value;
};

struct code_path {
    uint64_t at;
    struct frame_value registers[ARM64_SP + 1];
    struct slot slots[MAX_SLOTS];
    size_t slot_count;
    bool is_lost;
};

static bool is_same(struct frame_value a, struct frame_value b)
{
    return a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

static struct frame_value plus(struct frame_value value, int64_t amount)
{
    int64_t offset = value.offset + amount;
    if (!amount)
        return value;
    if (value.kind != FRAME_VALUE_SUM || offset != (int32_t)offset)
        return UNKNOWN;
    return (struct frame_value){FRAME_VALUE_SUM, value.base, (int32_t)offset};
}

/* Where 31 is the zero register. */
static void set_general(struct code_path *path, unsigned number, struct frame_value value)
{
    if (number != ARM64_SP)
        path->registers[number] = value;
}

static struct slot *find_slot(struct code_path *path, struct frame_value address)
{
    for (struct slot *slot = path->slots; slot < path->slots + path->slot_count; slot++)
        if (is_same(slot->address, address))
            return slot;
    return NULL;
}

static struct frame_value load(struct code_path *path, struct frame_value address)
{
    if (address.kind != FRAME_VALUE_SUM || address.base == ARCH_NO_REGISTER)
        return UNKNOWN;
    const struct slot *slot = find_slot(path, address);
    return slot ? slot->value : (struct frame_value){FRAME_VALUE_LOADED, address.base, address.offset};
}

/* Only the registers that a function must preserve are worth a slot. */
static void store(struct code_path *path, struct frame_value address, unsigned number)
{
    bool is_on_stack =
        address.kind == FRAME_VALUE_SUM && (address.base == ARM64_SP || address.base == ARM64_FP);
    struct slot *slot = find_slot(path, address);
    if (!slot && is_on_stack && number >= ARM64_FIRST_PRESERVED && number != ARM64_SP) {
        path->is_lost |= path->slot_count == MAX_SLOTS;
        slot = path->is_lost ? NULL : &path->slots[path->slot_count++];
    }
    if (slot)
        *slot = (struct slot){address, number == ARM64_SP ? UNKNOWN : path->registers[number]};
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
    const unsigned numbers[] = {arm64_field(word, 0, 5), arm64_field(word, 10, 5)};
    struct frame_value *base = &path->registers[arm64_field(word, 5, 5)], before = *base;
    bool is_vector = arm64_field(word, 26, 1);
    struct transfer transfer;
    if (!decode_transfer(word, &transfer)) {
        if ((word & 0xbe800000) == 0x0c800000) /* ld1, st1 and so on, which then move their base */
            *base = UNKNOWN;
        else if (!is_vector && numbers[0] < ARM64_FIRST_PRESERVED)
            set_general(path, numbers[0], UNKNOWN);
        return;
    }
    for (unsigned i = 0; i < transfer.count && !is_vector; i++) {
        struct frame_value address = plus(before, (transfer.adds_after ? 0 : transfer.offset) + 8 * i);
        if (transfer.is_load)
            set_general(path, numbers[i], transfer.is_whole_register ? load(path, address) : UNKNOWN);
        else if (transfer.is_whole_register)
            store(path, address, numbers[i]);
    }
    if (transfer.writes_back)
        *base = plus(before, transfer.offset);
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

static struct frame_value compute(const struct code_path *path, uint32_t word)
{
    struct frame_value first = path->registers[arm64_field(word, 5, 5)];
    unsigned second_number = arm64_field(word, 16, 5);
    struct frame_value second = second_number == ARM64_SP ? UNKNOWN : path->registers[second_number];
    int64_t sign = arm64_field(word, 30, 1) ? -1 : 1;
    if (is_add_or_sub_immediate(word))
        return plus(first, sign * (arm64_field(word, 10, 12) << 12 * arm64_field(word, 22, 1)));
    if ((word & 0xbfe0fc00) == 0x8b206000 && second.base == ARCH_NO_REGISTER) /* add or sub a constant */
        return plus(first, sign * second.offset);
    if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov a register */
        return second;
    if ((word & 0x7fe00000) == 0x52800000) /* mov 16 bits */
        return (struct frame_value){FRAME_VALUE_SUM, ARCH_NO_REGISTER, (int32_t)arm64_field(word, 5, 16)};
    if ((word & 0xffff8000) == 0xdac10000) /* sign a pointer, or check it */
        return path->registers[arm64_field(word, 0, 5)];
    return UNKNOWN;
}

static void run_plain(struct code_path *path, uint32_t word)
{
    unsigned result = arm64_field(word, 0, 5);
    if ((word & 0x0a000000) == 0x08000000) {
        run_load_or_store(path, word);
    } else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000) {
        if (result != ARM64_SP || may_write_stack_pointer(word))
            path->registers[result] = compute(path, word);
    } else if ((word & 0xffa0f800) == 0x04205000) { /* addvl, addpl */
        path->registers[result] = UNKNOWN;
    } else if (word == SVC_0) {
        path->registers[0] = UNKNOWN;
    } else if (word >> 24 == 0xd4 || word >> 16 == 0) { /* brk, udf */
        path->is_lost = true;
    }
}

static void run_call(struct code_path *path)
{
    for (unsigned number = 0; number < ARM64_FIRST_PRESERVED; number++)
        path->registers[number] = UNKNOWN;
    path->registers[ARM64_LR] = UNKNOWN;
}

/* A PLT entry leaves for a function, which then returns for us. Any other such jump may be a switch. */
static bool is_plt_jump(struct bytes code, uint64_t at)
{
    uint32_t before = arm64_word_at(code, at - ARM64_INSTRUCTION_SIZE);
    bool adds_to_x16 = (before & 0xffc003ff) == 0x91000210, is_autia1716 = before == 0xd503219f;
    return arm64_word_at(code, at) == BR_X17 && (adds_to_x16 || is_autia1716);
}

static bool take_return(const struct code_path *path, uint32_t word, struct frame_layout *out)
{
    bool is_plain_return = (word & 0xfffffc1f) == 0xd65f0000;
    struct frame_value address = path->registers[is_plain_return ? arm64_field(word, 5, 5) : ARM64_LR];
    struct frame_value stack = path->registers[ARM64_SP];
    if (address.kind == FRAME_VALUE_UNKNOWN || address.base == ARCH_NO_REGISTER ||
        stack.kind != FRAME_VALUE_SUM || stack.base == ARCH_NO_REGISTER ||
        (stack.base == ARM64_SP && stack.offset < 0))
        return false;
    *out = (struct frame_layout){.cfa = stack, .return_address = address};
    for (unsigned number = 0; number < ARM64_REGISTERS; number++) {
        bool is_preserved = number >= ARM64_FIRST_PRESERVED && number <= ARM64_FP;
        out->registers[number] =
            is_preserved ? path->registers[number] : (struct frame_value){FRAME_VALUE_SUM, (uint8_t)number};
    }
    return true;
}

struct search {
    struct bytes code;
    struct map seen; /* the stack pointer, by instruction */
    VECTOR(struct code_path) pending;
    bool is_hopeless;
};

static void search_free(struct search *search)
{
    map_delete_all(&search->seen);
    vector_free(&search->pending);
}

/* A loop that moves the stack pointer, as one that probes a large frame does, runs an unknown number of
 * times. */
static bool was_seen(struct search *search, const struct code_path *path, uint64_t target)
{
    const struct frame_value *then = map_get(&search->seen, target), now = path->registers[ARM64_SP];
    bool is_short_loop = path->at - target < MAX_PROLOGUE * ARM64_INSTRUCTION_SIZE;
    search->is_hopeless |= then && is_short_loop && then->base == now.base && now.offset < then->offset;
    return then;
}

static bool follow(struct search *search, struct code_path *path, struct frame_layout *out)
{
    while (!path->is_lost && !search->is_hopeless && !map_get(&search->seen, path->at)) {
        *(struct frame_value *)map_intern(&search->seen, path->at, sizeof(struct frame_value)) =
            path->registers[ARM64_SP];
        search->is_hopeless = search->seen.count == MAX_STEPS;
        uint32_t word = arm64_word_at(search->code, path->at);
        struct instruction instruction = arm64_decode_word(word, path->at);
        if (instruction.kind == INSTRUCTION_RETURN || is_plt_jump(search->code, path->at))
            return take_return(path, word, out);
        if (instruction.kind == INSTRUCTION_INDIRECT_JUMP)
            return false;
        if (instruction.kind == INSTRUCTION_CALL) {
            run_call(path);
        } else if (instruction.kind == INSTRUCTION_PLAIN) {
            run_plain(path, word);
        } else if (!was_seen(search, path, instruction.target)) {
            vector_push(&search->pending, *path);
            vector_last(&search->pending)->at = instruction.target;
        }
        path->is_lost |= instruction.kind == INSTRUCTION_JUMP;
        path->at += ARM64_INSTRUCTION_SIZE;
    }
    return false;
}

static bool is_sigreturn(struct bytes code, uint64_t at)
{
    return arm64_word_at(code, at) == MOV_X8_RT_SIGRETURN &&
           arm64_word_at(code, at + ARM64_INSTRUCTION_SIZE) == SVC_0;
}

bool arm64_find_frame(struct bytes code, uint64_t at, struct frame_layout *out)
{
    /* A return address is looked up one byte early, and a handler returns to a trampoline with no call. */
    if (is_sigreturn(code, align_up(at, ARM64_INSTRUCTION_SIZE)) ||
        is_sigreturn(code, at - ARM64_INSTRUCTION_SIZE)) {
        *out = (struct frame_layout){.is_sigreturn = true};
        return true;
    }
    CLEANUP(search_free) struct search search = {code};
    struct code_path path = {at - at % ARM64_INSTRUCTION_SIZE};
    for (unsigned number = 0; number <= ARM64_SP; number++)
        path.registers[number] = (struct frame_value){FRAME_VALUE_SUM, (uint8_t)number};
    while (!follow(&search, &path, out)) {
        if (search.is_hopeless || !search.pending.count)
            return false;
        path = search.pending.items[--search.pending.count];
    }
    return true;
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
