#include "unwind/expression.h"

#include <dwarf.h>

#define MAX_OPERANDS 32
#define MAX_STEPS 1000

struct operands {
    uint64_t items[MAX_OPERANDS];
    size_t count;
    bool invalid;
};

static void push(struct operands *stack, uint64_t value)
{
    if (stack->count < MAX_OPERANDS)
        stack->items[stack->count++] = value;
    else
        stack->invalid = true;
}

static uint64_t peek(struct operands *stack, uint64_t depth)
{
    stack->invalid |= depth >= stack->count;
    return depth < stack->count ? stack->items[stack->count - 1 - depth] : 0;
}

static uint64_t pop(struct operands *stack)
{
    uint64_t top = peek(stack, 0);
    stack->count -= stack->count != 0;
    return top;
}

static bool combine(unsigned atom, uint64_t a, uint64_t b, uint64_t *out)
{
    int64_t signed_a = (int64_t)a, signed_b = (int64_t)b;
    /* clang-format off */
    switch (atom) {
    case DW_OP_plus:  *out = a + b; return true;
    case DW_OP_minus: *out = a - b; return true;
    case DW_OP_mul:   *out = a * b; return true;
    case DW_OP_and:   *out = a & b; return true;
    case DW_OP_or:    *out = a | b; return true;
    case DW_OP_xor:   *out = a ^ b; return true;
    case DW_OP_shl:   *out = b < 64 ? a << b : 0; return true;
    case DW_OP_shr:   *out = b < 64 ? a >> b : 0; return true;
    case DW_OP_shra:  *out = (uint64_t)(signed_a >> MIN(b, 63)); return true;
    case DW_OP_div:   *out = b && signed_b != -1 ? (uint64_t)(signed_a / signed_b) : -a; return b != 0;
    case DW_OP_mod:   *out = b ? a % b : 0; return b != 0;
    case DW_OP_eq:    *out = a == b; return true;
    case DW_OP_ne:    *out = a != b; return true;
    case DW_OP_lt:    *out = signed_a < signed_b; return true;
    case DW_OP_le:    *out = signed_a <= signed_b; return true;
    case DW_OP_gt:    *out = signed_a > signed_b; return true;
    case DW_OP_ge:    *out = signed_a >= signed_b; return true;
    default:          return false;
    }
    /* clang-format on */
}

static void push_register(struct operands *stack, const struct registers *registers, uint64_t number,
                          uint64_t offset)
{
    uint64_t value = 0;
    stack->invalid |= !registers_get(registers, number, &value);
    push(stack, value + offset);
}

/* Moves the top operand down under `count` others. */
static void rotate(struct operands *stack, size_t count)
{
    uint64_t top = peek(stack, 0);
    peek(stack, count);
    if (stack->invalid)
        return;
    uint64_t *place = &stack->items[stack->count - 1 - count];
    memmove(place + 1, place, count * sizeof *place);
    *place = top;
}

/* Every operation that neither reads memory nor jumps. */
static void compute(const Dwarf_Op *operation, const struct registers *registers, struct operands *stack)
{
    unsigned atom = operation->atom;
    uint64_t top;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
        push(stack, atom - DW_OP_lit0);
    } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
        push(stack, operation->number);
    } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
        push_register(stack, registers, atom - DW_OP_breg0, operation->number);
    } else if (atom == DW_OP_bregx) {
        push_register(stack, registers, operation->number, operation->number2);
    } else if (atom == DW_OP_plus_uconst) {
        push(stack, pop(stack) + operation->number);
    } else if (atom == DW_OP_dup || atom == DW_OP_over || atom == DW_OP_pick) {
        push(stack, peek(stack, atom == DW_OP_pick ? operation->number : atom == DW_OP_over));
    } else if (atom == DW_OP_swap || atom == DW_OP_rot) {
        rotate(stack, atom == DW_OP_swap ? 1 : 2);
    } else if (atom == DW_OP_drop) {
        pop(stack);
    } else if (atom == DW_OP_not) {
        push(stack, ~pop(stack));
    } else if (atom == DW_OP_neg || atom == DW_OP_abs) {
        top = pop(stack);
        push(stack, atom == DW_OP_neg || (int64_t)top < 0 ? -top : top);
    } else if (atom != DW_OP_nop) {
        top = pop(stack);
        stack->invalid |= !combine(atom, pop(stack), top, &top);
        push(stack, top);
    }
}

/* A jump counts bytes from its own end, and is three bytes long. */
static size_t jump_target(const struct rule_expression *expression, const Dwarf_Op *jump)
{
    uint64_t offset = jump->offset + 3 + (uint64_t)(int16_t)jump->number;
    size_t index = 0;
    while (index < expression->count && expression->operations[index].offset != offset)
        index++;
    return index;
}

enum expression_result expression_evaluate(const struct rule_expression *expression,
                                           const struct registers *registers, const struct stack_copy *copy,
                                           uint64_t cfa, uint64_t *result)
{
    struct operands stack = {0};
    enum expression_result kind = EXPRESSION_ADDRESS;
    for (size_t next = 0, steps = 0; next < expression->count && !stack.invalid; steps++) {
        const Dwarf_Op *operation = &expression->operations[next++];
        unsigned atom = operation->atom;
        stack.invalid = steps > MAX_STEPS;
        if (atom == DW_OP_call_frame_cfa) {
            push(&stack, cfa);
        } else if (atom == DW_OP_stack_value) {
            kind = EXPRESSION_VALUE;
        } else if (atom == DW_OP_regx || (atom >= DW_OP_reg0 && atom <= DW_OP_reg31)) {
            push_register(&stack, registers, atom == DW_OP_regx ? operation->number : atom - DW_OP_reg0, 0);
            kind = EXPRESSION_VALUE;
        } else if (atom == DW_OP_deref || atom == DW_OP_deref_size) {
            uint64_t value;
            *result = pop(&stack);
            if (!stack_copy_read(copy, *result, &value))
                return stack.invalid ? EXPRESSION_INVALID : EXPRESSION_NO_BYTES;
            bool narrow = atom == DW_OP_deref_size && operation->number < 8;
            push(&stack, narrow ? value & ((UINT64_C(1) << 8 * operation->number) - 1) : value);
        } else if (atom == DW_OP_skip || atom == DW_OP_bra) {
            if (atom == DW_OP_skip || pop(&stack))
                next = jump_target(expression, operation);
        } else {
            compute(operation, registers, &stack);
        }
    }
    *result = pop(&stack);
    if (copy->word_size == 4)
        *result &= UINT32_MAX;
    return stack.invalid ? EXPRESSION_INVALID : kind;
}
