#include "unwind/step.h"

#include "binary/rules/jit_code.h"
#include "unwind/expression.h"

/* A frame pointer that is further than this from the stack pointer is on another stack. */
#define MAX_FRAME_SIZE MIB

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
        if (!stack_copy_read(&unwinder->copy, frame + arch->sigcontext_offset(number), &value))
            return STEP_NO_BYTES;
        registers_set(unwinder->caller, number, value);
    }
    return STEP_TAKEN;
}

static enum step step_by_rule(struct unwinder *unwinder, const struct frame_rule *rule)
{
    struct registers *caller = unwinder->caller;
    const struct arch *arch = unwinder->arch;
    if (unlikely(rule == &rule_sigreturn))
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
        bool popped = step == STEP_NO_BYTES && !rule->is_inferred &&
                      (value < unwinder->copy.start || saved->expression) &&
                      value != caller->values[saved->number];
        if (step == STEP_TAKEN) {
            registers_set(caller, saved->number, value);
        } else if (!popped) {
            registers_forget(caller, saved->number);
            unwinder->has_lost_register |= step == STEP_NO_BYTES;
        }
    }
    return STEP_TAKEN;
}

static struct object *object_of(const struct stack_frame *frame)
{
    return frame->frame->key.object;
}

/* That the frame on top returns to an address, which is in a slot of the stack. */
static struct caller_claim claim_caller(const struct unwinder *unwinder, uint64_t address, uint64_t slot)
{
    return (struct caller_claim){.arch = unwinder->arch,
                                 .locator = unwinder->locator,
                                 .callee = step_top(unwinder),
                                 .copy = &unwinder->copy,
                                 .address_mask = unwinder->address_mask,
                                 .return_address = address & unwinder->address_mask,
                                 .lowest = unwinder->registers->values[unwinder->arch->stack_pointer],
                                 .slot = slot};
}

/* Pushes a caller's frame if it lies in code that can have made a call. */
static bool push_code(struct unwinder *unwinder, uint64_t address, enum address_kind kind)
{
    const struct located *located = locator_find(unwinder->locator, address, kind);
    if (!located->executable || unwinder->stack->count == STACK_MAX_FRAMES ||
        (kind == ADDRESS_USER_RETURN && frame_rule(located->frame) == &rule_no_call))
        return false;
    stack_push(unwinder->stack, located, kind);
    return true;
}

/*
 * Before Go 1.21, a function that switches stacks has no frame record, so the record that it leads to is its
 * caller's. The call before that record's return address says which function that is.
 */
static void push_skipped_caller(struct unwinder *unwinder, uint64_t address)
{
    struct caller_claim claim = claim_caller(unwinder, address, 0);
    enum call_verdict verdict = caller_check_call(&claim);
    if (verdict == CALL_PROVED || unwinder->stack->count == STACK_MAX_FRAMES)
        return;
    const struct located *caller = locator_find(unwinder->locator, claim.return_address, ADDRESS_USER_RETURN);
    if (!caller->executable)
        return;
    uint64_t function = call_site_target(frame_call_site(caller->frame), claim.return_address);
    stack_push(unwinder->stack, locator_find(unwinder->locator, function, ADDRESS_USER), ADDRESS_USER);
}

static enum step enter_caller(struct unwinder *unwinder, bool interrupted, bool switches_stack)
{
    struct registers *caller = unwinder->caller;
    const struct arch *arch = unwinder->arch;
    const uint64_t *before = unwinder->registers->values, *after = caller->values;
    unsigned sp = arch->stack_pointer, ip = arch->instruction_pointer;
    caller->values[ip] &= unwinder->address_mask;
    /* A signal may have come on another stack, and vfork() keeps its return address in a register. */
    bool progress = interrupted || switches_stack || after[sp] > before[sp] ||
                    (after[sp] == before[sp] && after[ip] != before[ip]);
    if (unlikely(switches_stack))
        push_skipped_caller(unwinder, after[ip]);
    /* On arm64, Go's frame goes on above its frame record. */
    if (unlikely(switches_stack) && arch->link_register != ARCH_NO_REGISTER)
        registers_forget(caller, sp);
    if (!progress || !push_code(unwinder, after[ip], interrupted ? ADDRESS_USER : ADDRESS_USER_RETURN))
        return STEP_FAILED;
    unwinder->caller = unwinder->registers;
    unwinder->registers = caller;
    return STEP_TAKEN;
}

enum step step_enter_caller(struct unwinder *unwinder, bool interrupted)
{
    return enter_caller(unwinder, interrupted, false);
}

/* The ABIs end a stack with a zero. But zeros are common, so see that no return address lies above. */
static bool has_no_caller(const struct unwinder *unwinder, uint64_t above)
{
    struct caller_claim rest = claim_caller(unwinder, 0, unwinder->copy.start + unwinder->copy.bytes.size);
    rest.lowest = above;
    return above - unwinder->copy.start <= unwinder->copy.bytes.size && caller_check_skips_none(&rest);
}

/* Takes the caller that step_by_rule() has found, if it is one. */
static enum step enter_by_rule(struct unwinder *unwinder, const struct frame_rule *rule)
{
    const struct arch *arch = unwinder->arch;
    const uint64_t *caller = unwinder->caller->values;
    uint64_t address = caller[arch->instruction_pointer], base;
    if (unlikely(!address) && !rule->signal_frame)
        return !rule->is_inferred || (!rule->is_guess && has_no_caller(unwinder, caller[arch->stack_pointer]))
                   ? STEP_ENDED
                   : STEP_FAILED;
    if (unlikely(rule->is_inferred && !rule->signal_frame)) {
        struct caller_claim claim = claim_caller(
            unwinder, address, caller[arch->stack_pointer] + (uint64_t)rule->return_address.offset);
        claim.by_instructions = true;
        claim.by_frame_pointer = registers_get(unwinder->registers, arch->frame_pointer, &base) &&
                                 base + arch->word_size == claim.slot;
        bool is_loose = unwinder->loose_frame == unwinder->stack->count && !claim.by_frame_pointer &&
                        rule->cfa_register == arch->stack_pointer;
        if (rule->is_guess || is_loose ? caller_check_call(&claim) != CALL_PROVED : !caller_check(&claim))
            return STEP_FAILED;
    }
    return enter_caller(unwinder, rule->signal_frame, rule->switches_stack);
}

/* An interrupted function may have its caller in the link register, and then the frame record is not its own.
 */
static bool skips_link(const struct unwinder *unwinder, uint64_t return_address)
{
    uint64_t link;
    return step_top(unwinder)->kind == ADDRESS_USER &&
           registers_get(unwinder->registers, unwinder->arch->link_register, &link) &&
           (link ^ return_address) & unwinder->address_mask;
}

/* `rule` is what says that the frame record is the function's own, or NULL. */
static enum step try_frame_pointer(struct unwinder *unwinder, const struct frame_rule *rule)
{
    struct registers *caller = unwinder->caller;
    const struct arch *arch = unwinder->arch;
    uint64_t base, saved_base, return_address, word = arch->word_size;
    bool has_link = arch->link_register != ARCH_NO_REGISTER;
    if (!registers_get(unwinder->registers, arch->frame_pointer, &base))
        return STEP_FAILED;
    struct caller_claim claim = claim_caller(unwinder, 0, base);
    if (!base && claim.callee->kind == ADDRESS_USER_RETURN)
        return has_no_caller(unwinder, claim.lowest) ? STEP_ENDED : STEP_FAILED;
    /* With a link register, Go's frame record starts a word below the stack pointer. */
    if (base % word || base + (has_link ? word : 0) < claim.lowest ||
        base - claim.lowest + word > MAX_FRAME_SIZE)
        return STEP_FAILED;
    if (!stack_copy_read(&unwinder->copy, base, &saved_base) ||
        !stack_copy_read(&unwinder->copy, base + word, &return_address))
        return rule || caller_check_skips_none(&claim) ? STEP_NO_BYTES : STEP_FAILED;
    claim.return_address = return_address & unwinder->address_mask;
    claim.by_frame_pointer = true;
    claim.by_instructions = rule;
    bool may_skip_link = !rule && skips_link(unwinder, return_address);
    if (!caller_check(&claim) || (may_skip_link && caller_check_call(&claim) != CALL_PROVED))
        return STEP_FAILED;
    if (object_of(claim.callee)->identity.kind == OBJECT_JIT)
        unwinder->loose_frame = unwinder->stack->count + 1;
    /* Nothing says where the other registers were saved. */
    caller->known = 0;
    registers_set(caller, arch->frame_pointer, saved_base);
    registers_set(caller, arch->stack_pointer, base + 2 * word);
    registers_set(caller, arch->instruction_pointer, return_address);
    /* No call pushed this record, so the frame may go on above it. The value stays, as a lower bound. */
    if (has_link)
        registers_forget(caller, arch->stack_pointer);
    return enter_caller(unwinder, false, false);
}

static enum step try_one_rule(struct unwinder *unwinder, const struct frame_rule *rule)
{
    if (unlikely(rule->outermost))
        return STEP_ENDED;
    if (unlikely(rule == &rule_frame_record))
        return try_frame_pointer(unwinder, rule);
    enum step step = step_by_rule(unwinder, rule);
    return likely(step == STEP_TAKEN) ? enter_by_rule(unwinder, rule) : step;
}

/* `rule` may be NULL. */
static enum step try_rule(struct unwinder *unwinder, const struct frame_rule *rule)
{
    enum step failure = STEP_FAILED;
    for (; rule; rule = rule->alternative) {
        enum step step = try_one_rule(unwinder, rule);
        if (likely(step == STEP_TAKEN) || step == STEP_ENDED)
            return step;
        if (step == STEP_NO_BYTES && !rule->is_guess)
            failure = step;
    }
    return failure;
}

static enum step try_jit_rule(struct unwinder *unwinder)
{
    const struct stack_frame *top = step_top(unwinder);
    CLEANUP(jit_code_unlock)
    struct jit_code *code = jit_code_lock(object_of(top), unwinder->arch, unwinder->locator->time);
    return try_rule(unwinder, jit_code_rule(code, top->address, top->kind == ADDRESS_USER_RETURN));
}

static const struct frame_rule *top_rule(const struct unwinder *unwinder)
{
    const struct stack_frame *top = step_top(unwinder);
    const struct frame_rule *rule = frame_rule(top->frame);
    if (likely(rule) || unwinder->arch->link_register == ARCH_NO_REGISTER || top->kind != ADDRESS_USER_RETURN)
        return rule;
    /* Another machine's vDSO is seldom at hand. It calls nothing outside itself, but handlers return to it.
     */
    bool is_entered = object_of(top)->identity.kind == OBJECT_VDSO && object_of(top - 1) != object_of(top);
    return is_entered ? &rule_sigreturn : NULL;
}

enum step step_out(struct unwinder *unwinder)
{
    const struct frame_rule *rule = top_rule(unwinder);
    enum step step = try_rule(unwinder, rule);
    if (likely(step != STEP_FAILED) || rule == &rule_no_call)
        return step;
    /* A return address that is kept in a register leaves no trace on the stack of being skipped. */
    if (rule && rule->returns_by_link)
        return step;
    step = try_frame_pointer(unwinder, NULL);
    if (step == STEP_TAKEN || object_of(step_top(unwinder))->identity.kind != OBJECT_JIT)
        return step;
    enum step by_rule = try_jit_rule(unwinder);
    return by_rule == STEP_FAILED ? step : by_rule;
}

enum step step_by_callchain(struct unwinder *unwinder, struct cursor *chain)
{
    const struct frame_rule *rule = top_rule(unwinder);
    if (rule && rule->outermost)
        return STEP_ENDED;
    if (!cursor_left(chain) || (rule && !rule->is_inferred && !rule->keeps_frame_pointer))
        return STEP_FAILED;
    struct caller_claim claim = claim_caller(unwinder, cursor_u64(chain), 0);
    if (!(rule && rule->keeps_frame_pointer) && caller_check_call(&claim) != CALL_PROVED)
        return STEP_FAILED;
    if (rule && rule->switches_stack)
        push_skipped_caller(unwinder, claim.return_address);
    return push_code(unwinder, claim.return_address, ADDRESS_USER_RETURN) ? STEP_TAKEN : STEP_FAILED;
}
