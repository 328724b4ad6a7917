#include "unwind/unwinder.h"

#include "unwind/expression.h"

struct unwinder {
    const struct architecture *architecture;
    struct stack_copy copy;
    struct registers registers; /* of the frame on top of `stack` */
    struct locator *locator;
    struct stack *stack;
};

enum step {
    STEP_TAKEN,
    STEP_NO_BYTES,
    STEP_FAILED
};

static enum step recover(const struct unwinder *unwinder, const struct register_rule *rule,
                         uint64_t frame_address, uint64_t *value)
{
    uint64_t address = frame_address + (uint64_t)(int64_t)rule->offset;
    if (unlikely(rule->expression)) {
        enum expression_result result = expression_evaluate(rule->expression, &unwinder->registers,
                                                            &unwinder->copy, frame_address, &address);
        *value = address;
        if (result != EXPRESSION_ADDRESS)
            return result == EXPRESSION_VALUE      ? STEP_TAKEN
                   : result == EXPRESSION_NO_BYTES ? STEP_NO_BYTES
                                                   : STEP_FAILED;
    }
    if (stack_copy_read(&unwinder->copy, address, value))
        return STEP_TAKEN;
    *value = address;
    return STEP_NO_BYTES;
}

static enum step find_frame_address(const struct unwinder *unwinder, const struct frame_rule *rule,
                                    uint64_t *address)
{
    if (unlikely(rule->frame_expression)) {
        enum expression_result result =
            expression_evaluate(rule->frame_expression, &unwinder->registers, &unwinder->copy, 0, address);
        return result == EXPRESSION_NO_BYTES  ? STEP_NO_BYTES
               : result == EXPRESSION_INVALID ? STEP_FAILED
                                              : STEP_TAKEN;
    }
    if (!registers_get(&unwinder->registers, rule->frame_register, address))
        return STEP_FAILED;
    *address += (uint64_t)(int64_t)rule->frame_offset;
    return STEP_TAKEN;
}

static enum step step_by_rule(const struct unwinder *unwinder, const struct frame_rule *rule,
                              struct registers *caller)
{
    const struct architecture *architecture = unwinder->architecture;
    uint64_t frame_address, value;
    enum step step = find_frame_address(unwinder, rule, &frame_address);
    if (step == STEP_TAKEN)
        step = recover(unwinder, &rule->return_address, frame_address, &value);
    if (step != STEP_TAKEN)
        return step;
    *caller = unwinder->registers;
    registers_set(caller, architecture->instruction_pointer, value);
    registers_set(caller, architecture->stack_pointer, frame_address);
    for (const struct register_rule *saved = rule->saved; saved < rule->saved + rule->saved_count; saved++) {
        step = recover(unwinder, saved, frame_address, &value);
        /* An epilogue's rules still list what it has popped. That slot is now below the stack pointer. */
        bool popped = step == STEP_NO_BYTES && (value < unwinder->copy.start || saved->expression);
        if (step == STEP_TAKEN)
            registers_set(caller, saved->number, value);
        else if (!popped)
            caller->known &= ~(1U << saved->number);
    }
    return STEP_TAKEN;
}

static enum step step_by_frame_pointer(const struct unwinder *unwinder, struct registers *caller)
{
    const struct architecture *architecture = unwinder->architecture;
    uint64_t base, saved_base, return_address, word = architecture->word_size;
    if (!registers_get(&unwinder->registers, architecture->frame_pointer, &base) || base % word ||
        base < unwinder->registers.values[architecture->stack_pointer])
        return STEP_FAILED;
    if (!stack_copy_read(&unwinder->copy, base, &saved_base) ||
        !stack_copy_read(&unwinder->copy, base + word, &return_address))
        return STEP_NO_BYTES;
    /* Nothing says where the other registers were saved. */
    *caller = (struct registers){0};
    registers_set(caller, architecture->frame_pointer, saved_base);
    registers_set(caller, architecture->stack_pointer, base + 2 * word);
    registers_set(caller, architecture->instruction_pointer, return_address);
    return STEP_TAKEN;
}

/* Pushes a caller's frame if it lies in code. */
static bool push_code(struct unwinder *unwinder, uint64_t address, enum address_kind kind)
{
    struct locator *locator = unwinder->locator;
    const struct located *located = locator_find(locator, address, kind);
    if (!located->executable || unwinder->stack->count == STACK_MAX_FRAMES)
        return false;
    stack_push(unwinder->stack, located, kind);
    return true;
}

static bool enter_caller(struct unwinder *unwinder, const struct registers *caller, bool interrupted)
{
    const struct architecture *architecture = unwinder->architecture;
    const uint64_t *before = unwinder->registers.values, *after = caller->values;
    unsigned sp = architecture->stack_pointer, ip = architecture->instruction_pointer;
    /* A signal may have come on another stack, and vfork() keeps its return address in a register. */
    bool progress =
        interrupted || after[sp] > before[sp] || (after[sp] == before[sp] && after[ip] != before[ip]);
    if (!progress || !push_code(unwinder, after[ip], interrupted ? ADDRESS_USER : ADDRESS_USER_RETURN))
        return false;
    unwinder->registers = *caller;
    return true;
}

static const struct frame_rule *top_rule(const struct unwinder *unwinder)
{
    return frame_rule(unwinder->stack->frames[unwinder->stack->count - 1].frame);
}

/*
 * Carries on with the kernel's frame-pointer walk. To find where it meets ours, even in recursion, repeat
 * that walk over the copy until it reaches our frame pointer.
 */
static enum stack_extent splice(struct unwinder *unwinder, uint64_t base, struct bytes user_chain)
{
    uint64_t ours, address, word = unwinder->architecture->word_size;
    if (!registers_get(&unwinder->registers, unwinder->architecture->frame_pointer, &ours))
        return STACK_TRUNCATED;
    struct cursor chain = cursor_over(user_chain);
    cursor_u64(&chain); /* the sampled address */
    while (base != ours)
        if (!stack_copy_read(&unwinder->copy, base + word, &address) || cursor_u64(&chain) != address ||
            cursor_overran(&chain) || !stack_copy_read(&unwinder->copy, base, &base))
            return STACK_TRUNCATED;

    for (const struct frame_rule *rule; !(rule = top_rule(unwinder)) || !rule->outermost;)
        if ((rule && !rule->keeps_frame_pointer) || !cursor_left(&chain) ||
            !push_code(unwinder, cursor_u64(&chain), ADDRESS_USER_RETURN))
            return STACK_TRUNCATED;
    return STACK_WHOLE;
}

static enum stack_extent walk(struct unwinder *unwinder, struct bytes user_chain)
{
    unsigned frame_pointer = unwinder->architecture->frame_pointer;
    uint64_t first_base = unwinder->registers.values[frame_pointer];
    for (bool by_frame_pointer = false;;) {
        const struct frame_rule *rule = top_rule(unwinder);
        /* The ABI marks the outermost frame of a frame-pointer chain with a zero. */
        if (rule ? rule->outermost : by_frame_pointer && unwinder->registers.values[frame_pointer] == 0)
            return STACK_WHOLE;
        struct registers caller;
        enum step step = rule ? step_by_rule(unwinder, rule, &caller) : STEP_FAILED;
        by_frame_pointer = false;
        if (step == STEP_TAKEN && enter_caller(unwinder, &caller, rule->signal_frame))
            continue;
        if (step != STEP_NO_BYTES)
            step = step_by_frame_pointer(unwinder, &caller);
        by_frame_pointer = true;
        if (step != STEP_TAKEN)
            return splice(unwinder, first_base, user_chain);
        if (!enter_caller(unwinder, &caller, false))
            return STACK_TRUNCATED;
    }
}

void unwinder_run(struct stack *stack, struct locator *locator, const struct perf_event_attr *attr,
                  const struct sample *sample, struct bytes user_chain)
{
    struct unwinder unwinder = {.locator = locator, .stack = stack};
    const struct architecture *architecture =
        arch_read_registers(&sample->user_registers, attr->sample_regs_user, &unwinder.registers);
    if (!architecture) {
        /* A kernel thread has no user part to miss. */
        stack->extent = sample->user_registers.values.size ? STACK_TRUNCATED : STACK_WHOLE;
        return;
    }
    const uint64_t *values = unwinder.registers.values;
    const struct located *first =
        locator_find(locator, values[architecture->instruction_pointer], ADDRESS_USER);
    /* Nor has a thread inside execve() once the old program is gone, though it still has its registers. */
    if (!first->executable && !sample->user_stack.size && stack->count &&
        locator_kind_of_mode(sample->misc) == ADDRESS_KERNEL) {
        stack->extent = STACK_WHOLE;
        return;
    }
    stack_push(stack, first, ADDRESS_USER);
    unwinder.architecture = architecture;
    unwinder.copy =
        (struct stack_copy){values[architecture->stack_pointer], sample->user_stack, architecture->word_size};
    stack->extent = walk(&unwinder, user_chain);
}
