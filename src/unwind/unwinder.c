#include "unwind/unwinder.h"

#include "unwind/expression.h"

struct unwinder {
    const struct arch *arch;
    struct stack_copy copy;
    struct registers *registers; /* of the frame on top of `stack` */
    struct registers *caller;    /* what a step makes of them; the two then change places */
    struct locator *locator;
    struct stack *stack;
    uint64_t address_mask;
};

enum step {
    STEP_TAKEN,
    STEP_NO_BYTES,
    STEP_FAILED
};

/* An expression's result, as if it were the value wanted. */
static enum step step_of(enum expression_result result)
{
    if (result == EXPRESSION_INVALID)
        return STEP_FAILED;
    return result == EXPRESSION_NO_BYTES ? STEP_NO_BYTES : STEP_TAKEN;
}

/* With STEP_NO_BYTES, *value is the address that the copy lacks. */
static enum step recover(const struct unwinder *unwinder, const struct register_rule *rule, uint64_t cfa,
                         uint64_t *value)
{
    *value = cfa + (uint64_t)(int64_t)rule->offset;
    if (unlikely(rule->expression)) {
        enum expression_result result =
            expression_evaluate(rule->expression, unwinder->registers, &unwinder->copy, cfa, value);
        if (result != EXPRESSION_ADDRESS)
            return step_of(result);
    }
    return stack_copy_read(&unwinder->copy, *value, value) ? STEP_TAKEN : STEP_NO_BYTES;
}

static enum step find_cfa(const struct unwinder *unwinder, const struct frame_rule *rule, uint64_t *address)
{
    if (unlikely(rule->cfa_expression))
        return step_of(
            expression_evaluate(rule->cfa_expression, unwinder->registers, &unwinder->copy, 0, address));
    if (likely(registers_get(unwinder->registers, rule->cfa_register, address))) {
        *address += (uint64_t)(int64_t)rule->cfa_offset;
        return STEP_TAKEN;
    }
    /* After a step that lost the stack pointer, the frame record places the frame. */
    if (!rule->keeps_frame_pointer ||
        !registers_get(unwinder->registers, unwinder->arch->frame_pointer, address))
        return STEP_FAILED;
    *address += (uint64_t)(unwinder->arch->word_size - (int64_t)rule->return_address.offset);
    return STEP_TAKEN;
}

static enum step step_by_sigcontext(const struct unwinder *unwinder)
{
    const struct arch *arch = unwinder->arch;
    uint64_t frame, value;
    if (!registers_get(unwinder->registers, arch->stack_pointer, &frame))
        return STEP_FAILED;
    for (unsigned number = 0; number < arch->register_count; number++) {
        if (!stack_copy_read(&unwinder->copy, frame + arch->sigcontext_registers + number * arch->word_size,
                             &value))
            return STEP_NO_BYTES;
        registers_set(unwinder->caller, number, value);
    }
    return STEP_TAKEN;
}

static enum step step_by_rule(const struct unwinder *unwinder, const struct frame_rule *rule)
{
    struct registers *caller = unwinder->caller;
    const struct arch *arch = unwinder->arch;
    if (unlikely(rule == &cfi_sigreturn))
        return step_by_sigcontext(unwinder);
    uint64_t cfa, value;
    enum step step = find_cfa(unwinder, rule, &cfa);
    if (step == STEP_TAKEN)
        step = recover(unwinder, &rule->return_address, cfa, &value);
    if (step != STEP_TAKEN)
        return step;
    *caller = *unwinder->registers;
    registers_set(caller, arch->instruction_pointer, value);
    registers_set(caller, arch->stack_pointer, cfa);
    if (arch->link_register != ARCH_NO_REGISTER)
        registers_forget(caller, arch->link_register);
    for (const struct register_rule *saved = rule->saved; saved < rule->saved + rule->saved_count; saved++) {
        step = recover(unwinder, saved, cfa, &value);
        /*
         * An epilogue's rules still list what it has popped. That slot is now below the stack pointer. So is
         * a live frame record of Go's, but then the register points at it.
         */
        bool popped = step == STEP_NO_BYTES && (value < unwinder->copy.start || saved->expression) &&
                      value != caller->values[saved->number];
        if (step == STEP_TAKEN)
            registers_set(caller, saved->number, value);
        else if (!popped)
            registers_forget(caller, saved->number);
    }
    return STEP_TAKEN;
}

static enum step step_by_frame_pointer(const struct unwinder *unwinder)
{
    struct registers *caller = unwinder->caller;
    const struct arch *arch = unwinder->arch;
    uint64_t base, saved_base, return_address, word = arch->word_size;
    bool has_link = arch->link_register != ARCH_NO_REGISTER;
    /* There, Go's frame record starts a word below the stack pointer. */
    if (!registers_get(unwinder->registers, arch->frame_pointer, &base) || base % word ||
        base + (has_link ? word : 0) < unwinder->registers->values[arch->stack_pointer])
        return STEP_FAILED;
    if (!stack_copy_read(&unwinder->copy, base, &saved_base) ||
        !stack_copy_read(&unwinder->copy, base + word, &return_address))
        return STEP_NO_BYTES;
    /* Nothing says where the other registers were saved. */
    caller->known = 0;
    registers_set(caller, arch->frame_pointer, saved_base);
    registers_set(caller, arch->stack_pointer, base + 2 * word);
    registers_set(caller, arch->instruction_pointer, return_address);
    /* No call pushed this record, so the frame may go on above it. The value stays, as a lower bound. */
    if (has_link)
        registers_forget(caller, arch->stack_pointer);
    return STEP_TAKEN;
}

static const struct stack_frame *top_frame(const struct unwinder *unwinder)
{
    return &unwinder->stack->frames[unwinder->stack->count - 1];
}

/* With a link register, a function need not have a frame record, and then the record is its caller's. */
static bool may_own_frame_record(const struct unwinder *unwinder, const struct frame_rule *rule)
{
    const struct arch *arch = unwinder->arch;
    const struct stack_frame *top = top_frame(unwinder);
    if (arch->link_register == ARCH_NO_REGISTER)
        return true;
    if (rule)
        return rule->keeps_frame_pointer;
    if (top->kind == ADDRESS_USER_RETURN || top->frame->key.object->identity.kind == OBJECT_JIT)
        return true;
    uint64_t link, base, saved;
    return registers_get(unwinder->registers, arch->link_register, &link) &&
           registers_get(unwinder->registers, arch->frame_pointer, &base) &&
           stack_copy_read(&unwinder->copy, base + arch->word_size, &saved) &&
           !((link ^ saved) & unwinder->address_mask);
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

static bool enter_caller(struct unwinder *unwinder, bool interrupted)
{
    struct registers *caller = unwinder->caller;
    const struct arch *arch = unwinder->arch;
    const uint64_t *before = unwinder->registers->values, *after = caller->values;
    unsigned sp = arch->stack_pointer, ip = arch->instruction_pointer;
    caller->values[ip] &= unwinder->address_mask;
    /* A signal may have come on another stack, and vfork() keeps its return address in a register. */
    bool progress =
        interrupted || after[sp] > before[sp] || (after[sp] == before[sp] && after[ip] != before[ip]);
    if (!progress || !push_code(unwinder, after[ip], interrupted ? ADDRESS_USER : ADDRESS_USER_RETURN))
        return false;
    unwinder->caller = unwinder->registers;
    unwinder->registers = caller;
    return true;
}

static const struct frame_rule *top_rule(const struct unwinder *unwinder)
{
    const struct stack_frame *top = top_frame(unwinder);
    const struct frame_rule *rule = frame_rule(top->frame);
    if (likely(rule) || !unwinder->arch->sigcontext_registers || top->kind != ADDRESS_USER_RETURN)
        return rule;
    /* Another machine's vDSO is seldom at hand. It calls nothing outside itself, but handlers return to it.
     */
    const struct object *object = top->frame->key.object;
    return object->identity.kind == OBJECT_VDSO && top[-1].frame->key.object != object ? &cfi_sigreturn
                                                                                       : NULL;
}

/*
 * Carries on with the kernel's frame-pointer walk. To find where it meets ours, even in recursion, repeat
 * that walk over the copy until it reaches our frame pointer.
 */
static enum stack_extent splice(struct unwinder *unwinder, uint64_t base, struct bytes user_chain)
{
    uint64_t ours, address, word = unwinder->arch->word_size;
    if (!registers_get(unwinder->registers, unwinder->arch->frame_pointer, &ours))
        return STACK_TRUNCATED;
    struct cursor chain = cursor_over(user_chain);
    cursor_u64(&chain); /* the sampled address */
    while (base != ours)
        if (!stack_copy_read(&unwinder->copy, base + word, &address) ||
            cursor_u64(&chain) != (address & unwinder->address_mask) || cursor_overran(&chain) ||
            !stack_copy_read(&unwinder->copy, base, &base))
            return STACK_TRUNCATED;

    for (const struct frame_rule *rule; !(rule = top_rule(unwinder)) || !rule->outermost;)
        if ((rule && !rule->keeps_frame_pointer) || !cursor_left(&chain) ||
            !push_code(unwinder, cursor_u64(&chain), ADDRESS_USER_RETURN))
            return STACK_TRUNCATED;
    return STACK_WHOLE;
}

static enum stack_extent walk(struct unwinder *unwinder, struct bytes user_chain)
{
    unsigned frame_pointer = unwinder->arch->frame_pointer;
    uint64_t first_base = unwinder->registers->values[frame_pointer];
    for (bool by_frame_pointer = false;;) {
        const struct frame_rule *rule = top_rule(unwinder);
        /* The ABI marks the outermost frame of a frame-pointer chain with a zero. */
        if (rule ? rule->outermost : by_frame_pointer && unwinder->registers->values[frame_pointer] == 0)
            return STACK_WHOLE;
        enum step step = rule ? step_by_rule(unwinder, rule) : STEP_FAILED;
        by_frame_pointer = false;
        if (step == STEP_TAKEN && enter_caller(unwinder, rule->signal_frame))
            continue;
        if (!may_own_frame_record(unwinder, rule))
            return STACK_TRUNCATED;
        if (step != STEP_NO_BYTES)
            step = step_by_frame_pointer(unwinder);
        by_frame_pointer = true;
        if (step != STEP_TAKEN)
            return splice(unwinder, first_base, user_chain);
        if (!enter_caller(unwinder, false))
            return STACK_TRUNCATED;
    }
}

uint64_t unwinder_address_mask(const struct arch *arch, const struct locator *locator)
{
    /* The kernel may give a program 39 bits or 52, and a recording does not say. */
    uint64_t end = arch->signs_return_addresses ? space_end(locator->task->user) : 0;
    return end > 1 ? UINT64_MAX >> __builtin_clzll(end - 1) : UINT64_MAX;
}

void unwinder_run(struct stack *stack, struct locator *locator, const struct arch *arch,
                  struct registers *registers, struct bytes copy, struct bytes user_chain)
{
    struct registers caller;
    caller.known = 0;
    struct unwinder unwinder = {arch,
                                {registers->values[arch->stack_pointer], copy, arch->word_size},
                                registers,
                                &caller,
                                locator,
                                stack,
                                unwinder_address_mask(arch, locator)};
    stack_push(stack, locator_find(locator, registers->values[arch->instruction_pointer], ADDRESS_USER),
               ADDRESS_USER);
    stack->extent = walk(&unwinder, user_chain);
}

static void read_registers(const struct arch *arch, uint64_t mask, struct bytes values, struct registers *out)
{
    struct cursor in = cursor_over(values);
    for (unsigned bit = 0; bit < arch->perf_register_count && cursor_left(&in); bit++) {
        if (!(mask >> bit & 1))
            continue;
        uint64_t value = cursor_u64(&in);
        if (arch->dwarf_of_perf[bit] != ARCH_NO_REGISTER)
            registers_set(out, arch->dwarf_of_perf[bit], arch->word_size == 8 ? value : (uint32_t)value);
    }
}

void unwinder_run_sample(struct stack *stack, struct locator *locator, const struct arch *arch, uint64_t mask,
                         const struct sample *sample, struct bytes user_chain)
{
    if (sample->user_registers.abi == PERF_SAMPLE_REGS_ABI_32)
        arch = arch->compat;
    struct registers registers = {0};
    if (arch)
        read_registers(arch, mask, sample->user_registers.values, &registers);
    uint64_t ip, sp;
    if (!arch || !registers_get(&registers, arch->instruction_pointer, &ip) ||
        !registers_get(&registers, arch->stack_pointer, &sp)) {
        /* A kernel thread has no user part to miss. */
        stack->extent = sample->user_registers.values.size ? STACK_TRUNCATED : STACK_WHOLE;
        return;
    }
    /*
     * PEBS and IBS put the precise address among the registers of the interrupt, which came later. The
     * kernel's callchain starts at the address that goes with them.
     */
    if (ip == sample->ip && user_chain.size && !abi_is_context(load_u64(user_chain.data)))
        registers_set(&registers, arch->instruction_pointer, load_u64(user_chain.data));
    /* Inside execve(), a thread has no user part once the old program is gone, though it has registers. */
    if (!sample->user_stack.size && stack->count && locator_kind_of_mode(sample->misc) == ADDRESS_KERNEL &&
        !locator_find(locator, ip, ADDRESS_USER)->executable)
        stack->extent = STACK_WHOLE;
    else
        unwinder_run(stack, locator, arch, &registers, sample->user_stack, user_chain);
}
