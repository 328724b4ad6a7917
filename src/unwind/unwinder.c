#include "unwind/unwinder.h"

#include "base/text.h"
#include "binary/rules/jit_code.h"
#include "unwind/caller_check.h"
#include "unwind/expression.h"

/* A frame pointer that is further than this from the stack pointer is on another stack. */
#define MAX_FRAME_SIZE MIB

struct unwinder {
    const struct arch *arch;
    struct stack_copy copy;
    struct registers *registers; /* of the frame on top of `stack` */
    struct registers *caller;    /* what a step makes of them; the two then change places */
    struct locator *locator;
    struct stack *stack;
    uint64_t address_mask;
    /* A JIT may grow its caller's frame, so its frame record gives only a bound on the stack pointer. */
    size_t loose_frame; /* the count of frames when the one on top was reached like that */
    bool has_lost_register; /* for want of the bytes that it was saved in */
};

enum step {
    STEP_TAKEN,
    STEP_NO_BYTES,
    STEP_FAILED,
    STEP_ENDED /* there is no caller */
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
        if (!stack_copy_read(&unwinder->copy, frame + arch->sigcontext_offset(number),
                             &value))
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
                      (value < unwinder->copy.start || saved->expression) && value != caller->values[saved->number];
        if (step == STEP_TAKEN) {
            registers_set(caller, saved->number, value);
        } else if (!popped) {
            registers_forget(caller, saved->number);
            unwinder->has_lost_register |= step == STEP_NO_BYTES;
        }
    }
    return STEP_TAKEN;
}

static const struct stack_frame *top_frame(const struct unwinder *unwinder)
{
    return &unwinder->stack->frames[unwinder->stack->count - 1];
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
                                 .callee = top_frame(unwinder),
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
        return !rule->is_inferred || (!rule->is_guess && has_no_caller(unwinder, caller[arch->stack_pointer])) ? STEP_ENDED : STEP_FAILED;
    if (unlikely(rule->is_inferred && !rule->signal_frame)) {
        struct caller_claim claim =
            claim_caller(unwinder, address, caller[arch->stack_pointer] + (uint64_t)rule->return_address.offset);
        claim.by_instructions = true;
        claim.by_frame_pointer =
            registers_get(unwinder->registers, arch->frame_pointer, &base) && base + arch->word_size == claim.slot;
        bool is_loose = unwinder->loose_frame == unwinder->stack->count && !claim.by_frame_pointer &&
                        rule->cfa_register == arch->stack_pointer;
        if (rule->is_guess || is_loose ? caller_check_call(&claim) != CALL_PROVED : !caller_check(&claim))
            return STEP_FAILED;
    }
    return enter_caller(unwinder, rule->signal_frame, rule->switches_stack);
}

/* An interrupted function may have its caller in the link register, and then the frame record is not its own. */
static bool skips_link(const struct unwinder *unwinder, uint64_t return_address)
{
    uint64_t link;
    return top_frame(unwinder)->kind == ADDRESS_USER &&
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
    if (base % word || base + (has_link ? word : 0) < claim.lowest || base - claim.lowest + word > MAX_FRAME_SIZE)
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
    const struct stack_frame *top = top_frame(unwinder);
    CLEANUP(jit_code_unlock) struct jit_code *code =
        jit_code_lock(object_of(top), unwinder->arch, unwinder->locator->time);
    return try_rule(unwinder, jit_code_rule(code, top->address, top->kind == ADDRESS_USER_RETURN));
}

static const struct frame_rule *top_rule(const struct unwinder *unwinder)
{
    const struct stack_frame *top = top_frame(unwinder);
    const struct frame_rule *rule = frame_rule(top->frame);
    if (likely(rule) || unwinder->arch->link_register == ARCH_NO_REGISTER || top->kind != ADDRESS_USER_RETURN)
        return rule;
    /* Another machine's vDSO is seldom at hand. It calls nothing outside itself, but handlers return to it. */
    bool is_entered = object_of(top)->identity.kind == OBJECT_VDSO && object_of(top - 1) != object_of(top);
    return is_entered ? &rule_sigreturn : NULL;
}

/* Pushes the caller of the frame on top. */
static enum step step_out(struct unwinder *unwinder)
{
    const struct frame_rule *rule = top_rule(unwinder);
    enum step step = try_rule(unwinder, rule);
    if (likely(step != STEP_FAILED) || rule == &rule_no_call)
        return step;
    step = try_frame_pointer(unwinder, NULL);
    if (step == STEP_TAKEN || object_of(top_frame(unwinder))->identity.kind != OBJECT_JIT)
        return step;
    enum step by_rule = try_jit_rule(unwinder);
    return by_rule == STEP_FAILED ? step : by_rule;
}

/* Finds where the kernel's walk meets ours, even in recursion, by repeating it over the copy. */
static bool skip_to_own_frame(const struct unwinder *unwinder, uint64_t base, struct cursor *chain)
{
    uint64_t ours, address, word = unwinder->arch->word_size;
    if (!registers_get(unwinder->registers, unwinder->arch->frame_pointer, &ours))
        return false;
    cursor_u64(chain); /* the sampled address */
    while (base != ours)
        if (!stack_copy_read(&unwinder->copy, base + word, &address) ||
            cursor_u64(chain) != (address & unwinder->address_mask) || cursor_overran(chain) ||
            !stack_copy_read(&unwinder->copy, base, &base))
            return false;
    return true;
}

/* Carries on with the kernel's frame-pointer walk, which began at `base`. Returns whether that reaches the end. */
static bool splice(struct unwinder *unwinder, uint64_t base, struct bytes user_chain)
{
    struct cursor chain = cursor_over(user_chain);
    if (!skip_to_own_frame(unwinder, base, &chain))
        return false;
    for (const struct frame_rule *rule; !(rule = top_rule(unwinder)) || !rule->outermost;) {
        if (!cursor_left(&chain) || (rule && !rule->is_inferred && !rule->keeps_frame_pointer))
            return false;
        struct caller_claim claim = claim_caller(unwinder, cursor_u64(&chain), 0);
        if (!(rule && rule->keeps_frame_pointer) && caller_check_call(&claim) != CALL_PROVED)
            return false;
        if (rule && rule->switches_stack)
            push_skipped_caller(unwinder, claim.return_address);
        if (!push_code(unwinder, claim.return_address, ADDRESS_USER_RETURN))
            return false;
    }
    return true;
}

/* All that is missing then is the C library's start-up code. */
static bool has_left_main(const struct unwinder *unwinder, const struct stack_frame *innermost)
{
    const struct stack_frame *top = top_frame(unwinder);
    /* It is too early to ask for a JIT's names. */
    bool has_callee = top > innermost && object_of(top - 1)->identity.kind == OBJECT_FILE;
    const char *callee = has_callee ? frame_name(top[-1].frame) : NULL;
    return callee && text_equal(callee, "main");
}

static enum stack_cut explain_cut(const struct unwinder *unwinder, enum step step)
{
    const struct stack_frame *top = top_frame(unwinder);
    if (unwinder->stack->count == STACK_MAX_FRAMES)
        return CUT_TOO_DEEP;
    if (!frame_rule(top->frame) && object_lacks_binary(object_of(top)))
        return CUT_NO_BINARY;
    return step == STEP_NO_BYTES || unwinder->has_lost_register ? CUT_NO_BYTES : CUT_NO_RULE;
}

static void walk(struct unwinder *unwinder, struct bytes user_chain)
{
    struct stack *stack = unwinder->stack;
    const struct stack_frame *innermost = top_frame(unwinder);
    uint64_t first_base = unwinder->registers->values[unwinder->arch->frame_pointer];
    enum step step;
    do
        step = step_out(unwinder);
    while (likely(step == STEP_TAKEN));
    bool is_whole = step == STEP_ENDED || splice(unwinder, first_base, user_chain) ||
                    (step == STEP_NO_BYTES && has_left_main(unwinder, innermost));
    if (!is_whole) {
        stack_truncate(stack, explain_cut(unwinder, step));
        return;
    }
    stack->extent = STACK_WHOLE;
    /* No call comes before that address, so it stands for itself. */
    struct stack_frame *top = &stack->frames[stack->count - 1];
    if (unlikely(frame_rule(top->frame) == &rule_fiber_end))
        *top = stack_frame_of(locator_find(unwinder->locator, top->address, ADDRESS_USER), ADDRESS_USER);
}

uint64_t unwinder_address_mask(const struct arch *arch, const struct locator *locator)
{
    /* The kernel may give a program 39 bits or 52, and a recording does not say. */
    uint64_t end = arch->signs_return_addresses ? space_end(locator->task->user) : 0;
    return end > 1 ? UINT64_MAX >> __builtin_clzll(end - 1) : UINT64_MAX;
}

static void run(struct stack *stack, struct locator *locator, const struct arch *arch, struct registers registers,
                struct bytes copy, struct extra_memory *extra, struct bytes user_chain)
{
    struct registers caller;
    caller.known = 0;
    struct unwinder unwinder = {arch,
                                {registers.values[arch->stack_pointer], copy, arch->word_size, extra},
                                &registers,
                                &caller,
                                locator,
                                stack,
                                unwinder_address_mask(arch, locator)};
    stack_push(stack, locator_find(locator, registers.values[arch->instruction_pointer], ADDRESS_USER),
               ADDRESS_USER);
    walk(&unwinder, user_chain);
}

void unwinder_run(struct stack *stack, struct locator *locator, const struct arch *arch,
                  const struct registers *registers, struct bytes copy, struct bytes user_chain)
{
    run(stack, locator, arch, *registers, copy, NULL, user_chain);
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
        stack->extent = STACK_WHOLE;
        if (sample->user_registers.values.size)
            stack_truncate(stack, CUT_NO_RULE);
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
        !locator_find(locator, ip, ADDRESS_USER)->executable) {
        stack->extent = STACK_WHOLE;
        return;
    }
    size_t kernel_frames = stack->count;
    run(stack, locator, arch, registers, sample->user_stack, NULL, user_chain);
    if (likely(stack->extent == STACK_WHOLE) || stack->cut != CUT_NO_BYTES || !stack->reader)
        return;
    struct extra_memory *extra = stack->reader->ask(stack->reader, sample, sp);
    if (extra) {
        stack->count = kernel_frames;
        run(stack, locator, arch, registers, sample->user_stack, extra, user_chain);
    }
}
