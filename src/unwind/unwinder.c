#include "unwind/unwinder.h"

#include "base/text.h"
#include "unwind/runtime/runtime.h"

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

/* Carries on with the kernel's frame-pointer walk, which began at `base`. Returns whether that reaches the
 * end. */
static bool splice(struct unwinder *unwinder, uint64_t base, struct bytes user_chain)
{
    struct cursor chain = cursor_over(user_chain);
    if (!skip_to_own_frame(unwinder, base, &chain))
        return false;
    enum step step;
    do
        step = step_by_callchain(unwinder, &chain);
    while (step == STEP_TAKEN);
    return step == STEP_ENDED;
}

/* All that is missing then is the C library's start-up code. */
static bool has_left_main(const struct unwinder *unwinder)
{
    const struct stack_frame *top = step_top(unwinder);
    /* It is too early to ask for a JIT's names. */
    bool has_callee = unwinder->stack->count > unwinder->first + 1 &&
                      top[-1].frame->key.object->identity.kind == OBJECT_FILE;
    const char *callee = has_callee ? frame_name(top[-1].frame) : NULL;
    return callee && text_equal(callee, "main");
}

static enum stack_cut explain_cut(const struct unwinder *unwinder, enum step step)
{
    const struct stack_frame *top = step_top(unwinder);
    if (unwinder->stack->count == STACK_MAX_FRAMES)
        return CUT_TOO_DEEP;
    if (!frame_rule(top->frame) && object_lacks_binary(top->frame->key.object))
        return CUT_NO_BINARY;
    return step == STEP_NO_BYTES || unwinder->has_lost_register ? CUT_NO_BYTES : CUT_NO_RULE;
}

static enum step take_step(struct unwinder *unwinder, struct runtime_process *process)
{
    enum step step =
        unlikely(process) && process->runtime->step ? process->runtime->step(process, unwinder) : STEP_FAILED;
    return step == STEP_FAILED ? step_out(unwinder) : step;
}

/* Returns whether it ran out of bytes, even if the stack is whole without the first frames. */
static bool walk(struct unwinder *unwinder, struct runtime_process *process, struct bytes user_chain)
{
    struct stack *stack = unwinder->stack;
    uint64_t first_base = unwinder->registers->values[unwinder->arch->frame_pointer];
    enum step step;
    do
        step = take_step(unwinder, process);
    while (likely(step == STEP_TAKEN));
    bool is_whole = step == STEP_ENDED ||
                    (step != STEP_REFUSED && splice(unwinder, first_base, user_chain)) ||
                    (step == STEP_NO_BYTES && has_left_main(unwinder));
    if (!is_whole) {
        stack_truncate(stack, explain_cut(unwinder, step));
        return stack->cut == CUT_NO_BYTES;
    }
    stack->extent = STACK_WHOLE;
    /* No call comes before that address, so it stands for itself. */
    struct stack_frame *top = &stack->frames[stack->count - 1];
    if (unlikely(frame_rule(top->frame) == &rule_fiber_end))
        stack_frame_set(top, locator_find(unwinder->locator, top->address, ADDRESS_USER), ADDRESS_USER);
    return step == STEP_NO_BYTES;
}

uint64_t unwinder_address_mask(const struct arch *arch, const struct locator *locator)
{
    /* The kernel may give a program 39 bits or 52, and a recording does not say. */
    uint64_t end = arch->signs_return_addresses ? space_end(locator->task->user) : 0;
    return end > 1 ? UINT64_MAX >> __builtin_clzll(end - 1) : UINT64_MAX;
}

/* Returns how many bytes the copy had to have, or one more than it has if it was too short. */
static size_t run(struct stack *stack, struct locator *locator, const struct arch *arch,
                  struct registers registers, struct bytes copy, struct extra_memory *extra,
                  struct bytes user_chain)
{
    struct registers caller;
    caller.known = 0;
    struct unwinder unwinder = {arch,
                                {registers.values[arch->stack_pointer], copy, arch->word_size, extra},
                                &registers,
                                &caller,
                                locator,
                                stack,
                                unwinder_address_mask(arch, locator),
                                stack->count};
    stack_push(stack, locator_find(locator, registers.values[arch->instruction_pointer], ADDRESS_USER),
               ADDRESS_USER);
    stack->lacks_heap_frames = false;
    struct runtimes *runtimes = locator->model->runtimes;
    struct runtime_process *process = runtimes ? runtimes_hold(runtimes, locator) : NULL;
    bool ran_out = walk(&unwinder, process, user_chain);
    uint64_t reached = unwinder.registers->values[arch->stack_pointer] - unwinder.copy.start;
    size_t needed = ran_out ? copy.size + 1 : MIN(reached, copy.size);
    if (likely(!process))
        return needed;
    if (process->runtime->finish)
        process->runtime->finish(process, &unwinder);
    runtimes_release(runtimes, process);
    return needed;
}

void unwinder_run(struct stack *stack, struct locator *locator, const struct arch *arch,
                  const struct registers *registers, struct bytes copy, struct extra_memory *extra)
{
    run(stack, locator, arch, *registers, copy, extra, bytes_of(NULL, 0));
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

uint64_t unwinder_stack_pointer(const struct arch *arch, uint64_t mask, const struct sample *sample)
{
    struct registers registers = {0};
    read_registers(arch, mask, sample->user_registers.values, &registers);
    return registers.values[arch->stack_pointer];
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
    size_t needed = run(stack, locator, arch, registers, sample->user_stack, NULL, user_chain);
    copy_needs_add(&stack->needs, needed);
    bool lacks_bytes = stack->extent != STACK_WHOLE && stack->cut == CUT_NO_BYTES;
    if (likely(!lacks_bytes && !stack->lacks_heap_frames) || !stack->reader)
        return;
    struct extra_memory *extra = stack->reader->ask(stack->reader, sample, sp,
                                                    stack->lacks_heap_frames ? NEED_HEAP_FRAMES : NEED_BYTES);
    if (extra) {
        stack->count = kernel_frames;
        run(stack, locator, arch, registers, sample->user_stack, extra, user_chain);
    }
}
