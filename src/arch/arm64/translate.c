/*
 * Deciding, once for each instruction, how to evaluate it. The groups are those of the Arm ARM's index by
 * encoding. Whatever could reach memory or the stack pointer in a way that is not listed here is not run.
 */
#include "arch/arm64/evaluator.h"

/* The lowest bits of the fields that name registers. Rd is also Rt, Ra is Rt2, and Rm is Rs. */
enum register_field {
    RD = 0,
    RN = 5,
    RA = 10,
    RM = 16,
};

#define EXTEND_NONE 3 /* uxtx */
#define MOV 0xaa0003e0
#define LDR 0xf9400000
#define STR 0xf9000000
#define MSR_NZCV 0xd51b4200
#define MRS_NZCV 0xd53b4200
#define RET 0xd65f03c0

struct translation {
    struct arm64_instruction *out;
    uint32_t word; /* as the stub will have it */
    unsigned sve_size;
    uint64_t used;      /* a bit for each general register that it may name */
    uint32_t sp_fields; /* the lowest bit of each field that names the stack pointer */
};

static bool is(const struct translation *in, uint32_t mask, uint32_t value)
{
    return (in->word & mask) == value;
}

static unsigned field(const struct translation *in, unsigned lowest_bit, unsigned width)
{
    return arm64_field(in->word, lowest_bit, width);
}

static bool bit(const struct translation *in, unsigned number)
{
    return field(in, number, 1);
}

static uint8_t register_or_zero(const struct translation *in, enum register_field which)
{
    unsigned number = field(in, which, 5);
    return number == ARM64_SP ? ARM64_ZERO : (uint8_t)number;
}

static void set_register(struct translation *in, enum register_field which, unsigned number)
{
    in->word = (in->word & ~(31U << which)) | number << which;
}

/* It does no harm if the field holds something else, since the stub then stores back what it loaded. */
static void use(struct translation *in, enum register_field which)
{
    in->used |= UINT64_C(1) << field(in, which, 5);
}

static void may_name_sp(struct translation *in, enum register_field which)
{
    if (field(in, which, 5) == ARM64_SP)
        in->sp_fields |= 1U << which;
}

static enum arm64_action compute(struct translation *in)
{
    use(in, RD);
    use(in, RN);
    use(in, RM);
    return ARM64_COMPUTE;
}

static enum arm64_action add_or_subtract(struct translation *in)
{
    bool sets_flags = bit(in, 29);
    may_name_sp(in, RN);
    if (!sets_flags)
        may_name_sp(in, RD);
    return compute(in);
}

static enum arm64_action choose_for_immediate(struct translation *in)
{
    switch (field(in, 23, 3)) {
    case 0:
    case 1: /* adr, adrp */
        in->out->base = ARM64_PC;
        in->out->offset =
            (arm64_signed_field(in->word, 5, 19) * 4 + field(in, 29, 2)) * (bit(in, 31) ? 4096 : 1);
        return bit(in, 31) ? ARM64_LOAD_PAGE : ARM64_LOAD_ADDRESS;
    case 2:
        return add_or_subtract(in);
    case 3: /* smax and the like, or else addg */
        return bit(in, 22) ? compute(in) : ARM64_END;
    case 4: /* and, orr, eor, ands */
        if (field(in, 29, 2) != 3)
            may_name_sp(in, RD);
        return compute(in);
    case 7: /* extr */
        return field(in, 29, 2) ? ARM64_END : compute(in);
    default:
        return compute(in);
    }
}

static enum arm64_action choose_for_registers(struct translation *in)
{
    if (is(in, 0x1f200000, 0x0b200000)) /* with an extended register */
        return add_or_subtract(in);
    if (is(in, 0xffffd000, 0xdac11000) || is(in, 0xfffffbe0, 0xdac143e0)) /* aut, xpac */
        return ARM64_STRIP;
    bool signs = is(in, 0x5fe00000, 0x5ac00000) && field(in, RM, 5);
    bool is_addpt = is(in, 0x1fe0e000, 0x1a002000);
    unsigned operation = field(in, 10, 6);
    bool needs_keys_or_tags = /* subp, irg, gmi, pacga */
        is(in, 0x5fe00000, 0x1ac00000) &&
        (operation == 0 || operation == 4 || operation == 5 || operation == 12);
    if (signs || is_addpt || needs_keys_or_tags)
        return ARM64_END;
    if (is(in, 0x1f000000, 0x1b000000)) /* madd and the like */
        use(in, RA);
    return compute(in);
}

static enum arm64_action access_memory(struct translation *in, unsigned size, int64_t offset, bool written)
{
    struct arm64_instruction *out = in->out;
    out->base = (uint8_t)field(in, RN, 5);
    out->size = (uint16_t)size;
    out->offset = offset;
    out->written = written;
    if (!out->uses_vectors)
        use(in, RD);
    return ARM64_ACCESS;
}

static enum arm64_action access_in_order(struct translation *in, unsigned size, int64_t offset, bool written)
{
    in->out->must_be_aligned = true;
    use(in, RM);
    return access_memory(in, size, offset, written);
}

static void index_by_register(struct translation *in, unsigned extend, unsigned shift)
{
    in->out->index = register_or_zero(in, RM);
    in->out->extend = (uint8_t)extend;
    in->out->shift = (uint8_t)shift;
    use(in, RM);
}

/* An exclusive access becomes a plain one. The evaluator keeps the monitor. */
static enum arm64_action choose_for_exclusive(struct translation *in)
{
    bool loads = bit(in, 22), is_pair = bit(in, 21);
    unsigned size = 1U << field(in, 30, 2), pair_size = 8U << bit(in, 30);
    if (bit(in, 23)) /* ldar, stlr, cas */
        return access_in_order(in, size, 0, !loads || is_pair);
    if (is_pair && !bit(in, 31)) { /* casp */
        in->used |= UINT64_C(2) << field(in, RD, 5) | UINT64_C(2) << field(in, RM, 5);
        return access_in_order(in, pair_size, 0, true);
    }
    in->out->target = register_or_zero(in, RM);
    access_in_order(in, is_pair ? pair_size : size, 0, !loads);
    if (is_pair) {
        use(in, RA);
        in->word = 0x29000000 | (uint32_t)bit(in, 30) << 31 | (in->word & 0x00407fff); /* ldp, stp */
    } else {
        in->word = 0x39000000 | (in->word & 0xc04003ff); /* ldr, str */
    }
    return loads ? ARM64_LOAD_EXCLUSIVE : ARM64_STORE_EXCLUSIVE;
}

static enum arm64_action choose_for_literal(struct translation *in)
{
    /* The loads of w, x, a signed word, s, d and q through a register. */
    static const uint32_t loads[2][3] = {{0xb9400000, 0xf9400000, 0xb9800000},
                                         {0xbd400000, 0xfd400000, 0x3dc00000}};
    struct instruction decoded = arm64_decode_word(in->word, 0);
    if (!decoded.literal_size)
        return ARM64_NOTHING;
    in->word = loads[bit(in, 26)][field(in, 30, 2)] | field(in, RD, 5);
    access_memory(in, decoded.literal_size, (int64_t)decoded.literal, false);
    in->out->base = ARM64_PC;
    return ARM64_ACCESS;
}

static enum arm64_action choose_for_pair(struct translation *in)
{
    unsigned kind = field(in, 30, 2), size = 4U << (bit(in, 26) ? kind : kind / 2);
    bool is_post_indexed = field(in, 23, 2) == 1;
    if (kind == 3 || is(in, 0xc4400000, 0x40000000)) /* stgp */
        return ARM64_END;
    use(in, RA);
    return access_memory(in, 2 * size, is_post_indexed ? 0 : arm64_signed_field(in->word, 15, 7) * size,
                         !bit(in, 22));
}

static enum arm64_action choose_for_single(struct translation *in)
{
    bool is_vector = bit(in, 26), written = is_vector ? !bit(in, 22) : !field(in, 22, 2);
    unsigned scale = field(in, 30, 2) + (is_vector && bit(in, 23) ? 4 : 0), size = 1U << scale;
    if (is(in, 0x05200c00, 0x00200000)) { /* ldadd and the like, swp, ldapr */
        unsigned operation = field(in, 12, 4);
        return operation <= 8 || operation == 12 ? access_in_order(in, size, 0, operation != 12) : ARM64_END;
    }
    if (scale > 4 || (is(in, 0x01200000, 0x00200000) && field(in, 10, 2) != 2)) /* ldraa */
        return ARM64_END;
    if (is(in, 0xc4c00000, 0xc0800000)) /* prfm */
        return ARM64_NOTHING;
    if (bit(in, 24))
        return access_memory(in, size, field(in, 10, 12) << scale, written);
    if (bit(in, 21)) {
        index_by_register(in, field(in, 13, 3), bit(in, 12) ? scale : 0);
        return access_memory(in, size, 0, written);
    }
    bool is_post_indexed = field(in, 10, 2) == 1;
    return access_memory(in, size, is_post_indexed ? 0 : arm64_signed_field(in->word, 12, 9), written);
}

/* ld1 to ld4 and st1 to st4, of whole registers or of one lane. */
static enum arm64_action choose_for_structure(struct translation *in)
{
    static const uint8_t whole_registers[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
    unsigned size = whole_registers[field(in, 12, 4)] * (8U << bit(in, 30));
    if (bit(in, 24)) {
        unsigned scale = field(in, 14, 2);
        if (scale == 3)
            scale = field(in, 10, 2);
        else if (scale == 2)
            scale += bit(in, 10);
        size = (2U * bit(in, 13) + bit(in, 21) + 1) << scale;
    }
    if (!size || (!bit(in, 23) && field(in, RM, 5)))
        return ARM64_END;
    use(in, RM);
    return access_memory(in, size, 0, !bit(in, 22));
}

static enum arm64_action choose_for_memory(struct translation *in)
{
    in->out->uses_vectors = bit(in, 26);
    if (is(in, 0x3a000000, 0x38000000))
        return choose_for_single(in);
    if (is(in, 0x3a000000, 0x28000000))
        return choose_for_pair(in);
    if (is(in, 0x3b000000, 0x18000000))
        return choose_for_literal(in);
    if (is(in, 0x3f000000, 0x08000000))
        return choose_for_exclusive(in);
    if (is(in, 0x3f200c00, 0x19000000)) /* ldapur, stlur */
        return access_in_order(in, 1U << field(in, 30, 2), arm64_signed_field(in->word, 12, 9),
                               !field(in, 22, 2));
    return is(in, 0xbe000000, 0x0c000000) ? choose_for_structure(in) : ARM64_END;
}

/* The operand spans the inactive elements too. */
static enum arm64_action access_contiguous(struct translation *in, unsigned size, unsigned scale,
                                           bool is_indexed)
{
    if (is_indexed)
        index_by_register(in, EXTEND_NONE, scale);
    return access_memory(in, size, is_indexed ? 0 : arm64_signed_field(in->word, 16, 4) * size, bit(in, 30));
}

/* Gathers, scatters and first-fault loads are not evaluated. */
static enum arm64_action choose_for_sve_memory(struct translation *in)
{
    unsigned scale = field(in, 23, 2), element = field(in, 21, 2);
    if (is(in, 0xffc0a000, 0x85800000) || is(in, 0xffc0a000, 0xe5800000)) { /* ldr, str */
        unsigned size = bit(in, 14) ? in->sve_size : in->sve_size / 8;
        return access_memory(in, size, (arm64_signed_field(in->word, 16, 6) * 8 + field(in, 10, 3)) * size,
                             bit(in, 30));
    }
    if (is(in, 0xfe408000, 0x84408000)) { /* ld1r */
        scale = field(in, 13, 2) < scale ? 3 - scale : scale;
        return access_memory(in, 1U << scale, field(in, 16, 6) << scale, false);
    }
    bool is_indexed = !bit(in, 13);
    if (is(in, 0xfe10e000, 0xa400a000) || is(in, 0xfe00e000, 0xa4004000)) { /* ld1 */
        if (element < scale)                                                /* which extends the sign */
            return access_contiguous(in, in->sve_size >> (scale - element), 3 - scale, is_indexed);
        return access_contiguous(in, in->sve_size >> (element - scale), scale, is_indexed);
    }
    if ((is(in, 0xfe10e000, 0xe400e000) || is(in, 0xfe00e000, 0xe4004000)) && element >= scale) /* st1 */
        return access_contiguous(in, in->sve_size >> (element - scale), scale, is_indexed);
    unsigned size = in->sve_size * (field(in, 21, 2) + 1); /* of ldnt1 and ld2 to ld4, and their stores */
    if (is(in, 0xfe10e000, 0xa400e000) || is(in, 0xfe10e000, 0xe410e000))
        return access_contiguous(in, size, scale, false);
    if (is(in, 0xfe00e000, 0xa400c000) || is(in, 0xfe00e000, 0xe4006000))
        return access_contiguous(in, size, scale, true);
    return ARM64_END;
}

static enum arm64_action choose_for_sve(struct translation *in)
{
    in->out->uses_vectors = true;
    if (!in->sve_size || is(in, 0xffbefe10, 0x2518f000) || is(in, 0xff20c210, 0x25204000)) /* rdffr, psel */
        return ARM64_END;
    if (bit(in, 31))
        return choose_for_sve_memory(in);
    if (is(in, 0xffa0f000, 0x04205000)) { /* addvl, addpl */
        may_name_sp(in, RD);
        may_name_sp(in, RM);
    } else if (is(in, 0xff3ffc00, 0x05203800) || is(in, 0xff3fe000, 0x0528a000)) { /* dup, cpy */
        may_name_sp(in, RN);
    }
    return compute(in);
}

/* The thread's keys are not ours, so an address is never signed, and authenticating one only strips it. */
static enum arm64_action choose_for_hint(struct translation *in)
{
    unsigned hint = field(in, 5, 7);
    bool is_for_x17 = hint == 12 || hint == 14;
    in->out->target = is_for_x17 ? 17 : ARM64_LR;
    return is_for_x17 || hint == 7 || (hint >= 28 && hint <= 31) ? ARM64_STRIP : ARM64_NOTHING;
}

static enum arm64_action choose_for_system(struct translation *in)
{
    if (in->word == ARM64_SVC_0)
        return ARM64_SYSTEM_CALL;
    if (is(in, 0xfffff01f, 0xd503201f))
        return choose_for_hint(in);
    if (is(in, 0xfffff01f, 0xd503301f)) /* clrex, or a barrier */
        return field(in, 5, 3) == 2 ? ARM64_CLEAR_EXCLUSIVE : ARM64_NOTHING;
    switch (in->word & ~31U) {
    case 0xd53bd040: /* mrs tpidr_el0 */
        return ARM64_READ_TPIDR;
    case 0xd50b7420: /* dc zva */
        return ARM64_ZERO_BLOCK;
    case 0xd50b7b20: /* dc cvau */
    case 0xd50b7520: /* ic ivau */
        return ARM64_NOTHING;
    case 0xd53b4400: /* mrs and msr of fpcr and fpsr */
    case 0xd51b4400:
    case 0xd53b4420:
    case 0xd51b4420:
        in->out->uses_vectors = true;
        return compute(in);
    case MRS_NZCV:
    case MSR_NZCV:
    case 0xd53b0020: /* mrs ctr_el0 */
    case 0xd53b00e0: /* mrs dczid_el0 */
    case 0xd53be000: /* mrs cntfrq_el0 */
    case 0xd53be040: /* mrs cntvct_el0 */
    case 0xd53be0c0: /* mrs cntvctss_el0 */
        return compute(in);
    default:
        return ARM64_END;
    }
}

static enum arm64_action choose_for_condition(struct translation *in)
{
    struct arm64_instruction *out = in->out;
    if (bit(in, 30)) {
        out->condition = (uint8_t)field(in, 0, 4);
        return ARM64_BRANCH_IF;
    }
    out->condition = bit(in, 24);
    if (bit(in, 25)) /* tbz */
        out->tested_bits = UINT64_C(1) << (32U * bit(in, 31) + field(in, 19, 5));
    else
        out->tested_bits = bit(in, 31) ? UINT64_MAX : UINT32_MAX;
    return ARM64_BRANCH_IF_ZERO;
}

static enum arm64_action choose_for_control(struct translation *in)
{
    struct instruction decoded = arm64_decode_word(in->word, 0);
    bool is_indirect = is(in, 0xfe000000, 0xd6000000);
    in->out->base = is_indirect ? register_or_zero(in, RN) : ARM64_PC;
    in->out->offset = (int64_t)decoded.target;
    switch (decoded.kind) {
    case INSTRUCTION_CONDITIONAL:
        return choose_for_condition(in);
    case INSTRUCTION_CALL:
        return ARM64_CALL;
    case INSTRUCTION_RETURN:
        in->out->base = decoded.return_register;
        return ARM64_RETURN;
    case INSTRUCTION_JUMP:
        return ARM64_JUMP;
    case INSTRUCTION_INDIRECT_JUMP:
        return field(in, 21, 3) ? ARM64_END : ARM64_JUMP;
    default:
        return choose_for_system(in);
    }
}

static enum arm64_action choose(struct translation *in)
{
    if (is(in, 0x0a000000, 0x08000000))
        return choose_for_memory(in);
    if (is(in, 0x1c000000, 0x10000000))
        return choose_for_immediate(in);
    if (is(in, 0x1c000000, 0x14000000))
        return choose_for_control(in);
    if (is(in, 0x0e000000, 0x0a000000))
        return choose_for_registers(in);
    if (is(in, 0x1e000000, 0x04000000))
        return choose_for_sve(in);
    in->out->uses_vectors = true;
    return is(in, 0x0e000000, 0x0e000000) ? compute(in) : ARM64_END;
}

/* A register that a function may change, and that is no argument of the stub. */
static unsigned take_spare(uint64_t *taken)
{
    unsigned spare = (unsigned)__builtin_ctzll(~*taken & 0x3fffc);
    *taken |= UINT64_C(1) << spare;
    return spare;
}

/* Loads or stores one of the words of struct arm64_cpu. */
static uint32_t transfer(uint32_t opcode, unsigned number, unsigned cpu, unsigned slot)
{
    return opcode | slot << 10 | cpu << RN | number;
}

static void write_stub(struct translation *in, uint32_t *stub)
{
    const unsigned callers = offsetof(struct arm64_cpu, callers) / sizeof(uint64_t), first_preserved = 18;
    bool computes = in->out->action == ARM64_COMPUTE;
    uint64_t used = in->used & ((UINT64_C(1) << ARM64_SP) - 1), taken = used;
    unsigned cpu = take_spare(&taken), flags = take_spare(&taken), base = take_spare(&taken);
    uint32_t *at = stub;
    for (uint32_t fields = computes ? in->sp_fields : 1U << RN; fields; fields &= fields - 1)
        set_register(in, (enum register_field)__builtin_ctz(fields), base);

    *at++ = MOV | 0 << RM | cpu;
    *at++ = MOV | 1 << RM | base;
    for (uint64_t left = used; left; left &= left - 1) {
        unsigned number = (unsigned)__builtin_ctzll(left);
        if (number >= first_preserved)
            *at++ = transfer(STR, number, cpu, callers + number);
        *at++ = transfer(LDR, number, cpu, number);
    }
    if (computes) {
        *at++ = transfer(LDR, flags, cpu, ARM64_PSTATE);
        *at++ = MSR_NZCV | flags;
    }
    in->out->word_in_stub = (uint8_t)(at - stub);
    *at++ = in->word;
    if (computes) {
        *at++ = MRS_NZCV | flags;
        *at++ = transfer(STR, flags, cpu, ARM64_PSTATE);
    }
    for (uint64_t left = used; left; left &= left - 1) {
        unsigned number = (unsigned)__builtin_ctzll(left);
        *at++ = transfer(STR, number, cpu, number);
        if (number >= first_preserved)
            *at++ = transfer(LDR, number, cpu, callers + number);
    }
    *at++ = MOV | base << RM | 0;
    *at++ = RET;
    in->out->stub_size = (uint8_t)(at - stub);
}

void arm64_translate(struct arm64_instruction *out, uint32_t word, unsigned sve_size,
                     uint32_t stub[ARM64_MAX_STUB])
{
    struct translation in = {out, word, sve_size};
    *out = (struct arm64_instruction){
        .target = register_or_zero(&in, RD), .index = ARM64_ZERO, .extend = EXTEND_NONE};
    out->action = (uint8_t)choose(&in);
    if (out->action == ARM64_COMPUTE || out->size)
        write_stub(&in, stub);
}
