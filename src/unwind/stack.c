#include "unwind/stack.h"

#include "unwind/link_register.h"
#include "unwind/unwinder.h"

static enum address_kind kind_of_context(uint64_t context)
{
    if (context == (uint64_t)PERF_CONTEXT_USER || context == ABI_CONTEXT_USER_DEFERRED)
        return ADDRESS_USER;
    return context == (uint64_t)PERF_CONTEXT_KERNEL ? ADDRESS_KERNEL : ADDRESS_FOREIGN;
}

static bool has_only_user_marks(const struct sample *sample, size_t from)
{
    for (size_t i = from; i < sample_callchain_length(sample); i++)
        if (sample_callchain_entry(sample, i) != (uint64_t)PERF_CONTEXT_USER)
            return false;
    return true;
}

/* Adds the entries from one on, up to the next mark, and returns how many they are. */
static inline size_t add_callers(struct stack *stack, struct locator *locator, const struct sample *sample,
                                 size_t from, enum address_kind kind)
{
    struct stack_frame *first = stack->frames + stack->count, *out = first;
    struct located *cache = locator->recent_frames;
    uint64_t tag = locator_tag(locator, kind);
    const uint8_t *end = sample->callchain.data + sample->callchain.size;
    for (const uint8_t *at = sample->callchain.data + 8 * from; at < end && !abi_is_context(load_u64(at));
         at += 8)
        stack_frame_set(out++, locator_find_tagged(locator, cache, load_u64(at), tag), kind);
    stack->count += (size_t)(out - first);
    return (size_t)(out - first);
}

/* Adds the callchain's frames, or only those before its user part, which it then returns. */
static struct bytes add_callchain(struct stack *stack, struct locator *locator, const struct sample *sample,
                                  bool stop_at_user)
{
    enum address_kind kind = locator_kind_of_mode(sample->misc);
    size_t length = sample_callchain_length(sample);
    for (size_t i = 0; i < length; i++) {
        uint64_t entry = sample_callchain_entry(sample, i);
        if (likely(!abi_is_context(entry))) {
            locator_find_leaf(locator, entry, kind, &stack->frames[stack->count++]);
            if (kind == ADDRESS_USER)
                kind = ADDRESS_USER_RETURN;
            i += add_callers(stack, locator, sample, i + 1, kind);
            continue;
        }
        bool cut = kind == ADDRESS_USER_RETURN && has_only_user_marks(sample, i);
        kind = kind_of_context(entry);
        if (kind == ADDRESS_USER && stop_at_user)
            return bytes_of(sample->callchain.data + 8 * (i + 1), 8 * (length - i - 1));
        /* Only a cookie follows a deferred mark that is still here: the user part never came. */
        if (cut || entry == ABI_CONTEXT_USER_DEFERRED) {
            size_t cause = cut ? length - i - 1 : CUT_UNEXPLAINED;
            stack_truncate(stack, cause < CUT_CAUSES ? (enum stack_cut)cause : CUT_UNEXPLAINED);
            break;
        }
    }
    return bytes_of(NULL, 0);
}

/* In this mode the CPU pops a call's entry when it returns, so the branch record is the stack. */
static void add_branch_calls(struct stack *stack, struct locator *locator, const struct sample *sample,
                             struct bytes user_chain)
{
    uint64_t innermost =
        locator_kind_of_mode(sample->misc) == ADDRESS_USER ? sample->ip : sample_branch(sample, 0).to;
    if (user_chain.size)
        innermost = load_u64(user_chain.data);
    stack_push(stack, locator_find(locator, innermost, ADDRESS_USER), ADDRESS_USER);
    for (size_t i = 0; i < sample_branch_count(sample); i++)
        stack_push(stack, locator_find(locator, sample_branch(sample, i).from, ADDRESS_USER), ADDRESS_USER);
}

static bool is_at_kernels_limit(const struct stack *stack, const struct event *event)
{
    if (event->attr.sample_max_stack)
        return stack->count == event->attr.sample_max_stack;
    return stack->count == ABI_DEFAULT_MAX_STACK || (stack->count && stack->count == event->local_max_stack);
}

size_t stack_lowest_limit(const struct event *event)
{
    size_t own = event->attr.sample_max_stack ? event->attr.sample_max_stack : event->local_max_stack;
    return own ? MIN(own, ABI_DEFAULT_MAX_STACK) : ABI_DEFAULT_MAX_STACK;
}

/* simpleperf unwinds as it records. It drops the registers, and adds a user part to the callchain. */
static bool is_unwound_already(const struct perf_event_attr *attr, const struct sample *sample)
{
    if (sample->user_registers.values.size || !attr->exclude_callchain_user)
        return false;
    for (size_t i = 0; i < sample_callchain_length(sample); i++)
        if (sample_callchain_entry(sample, i) == (uint64_t)PERF_CONTEXT_USER)
            return true;
    return false;
}

void stack_build(struct stack *stack, struct locator *locator, const struct event *event,
                 const struct sample *sample, const struct arch *arch)
{
    const struct perf_event_attr *attr = &event->attr;
    bool unwinds = arch && event_copies_stacks(attr) && !is_unwound_already(attr, sample);
    bool from_branches = sample->branches.size && (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
    stack->count = 0;
    stack->extent = STACK_UNCHECKED;
    stack->lacks_heap_frames = false;
    struct bytes user_chain = add_callchain(stack, locator, sample, unwinds || from_branches);
    if (is_at_kernels_limit(stack, event))
        stack_truncate(stack, CUT_TOO_DEEP);
    else if (from_branches)
        add_branch_calls(stack, locator, sample, user_chain);
    else if (unwinds)
        unwinder_run_sample(stack, locator, arch, attr->sample_regs_user, sample, user_chain);
    if (arch && arch->perf_link_register && !unwinds && !from_branches)
        link_register_add_caller(stack, locator, arch, attr, sample);
}

/* Returns the count of frames if none is in the leaf's function. */
static size_t find_function(const struct stack *stack, struct frame *leaf)
{
    const struct symbol *function = frame_symbol(leaf);
    /* Code without names is told apart only by its object, which is too little to find a caller by. */
    for (size_t i = 0; i < (function ? stack->count : 1); i++) {
        struct frame *frame = stack->frames[i].frame;
        if (frame->key.object == leaf->key.object && frame_symbol(frame) == function)
            return i;
    }
    return stack->count;
}

void stack_rewind(struct stack *stack, const struct stack_frame *leaf)
{
    /* In the kernel, the frames are its own callchain, and the user part stands still. */
    if (leaf->kind != ADDRESS_USER || !stack->count || stack->frames[0].address == leaf->address)
        return;
    size_t later_calls = find_function(stack, leaf->frame);
    if (later_calls == stack->count) {
        stack->count = 1;
        stack_truncate(stack, CUT_UNEXPLAINED);
    } else {
        stack->count -= later_calls;
        memmove(stack->frames, stack->frames + later_calls, stack->count * sizeof *stack->frames);
    }
    stack->frames[0] = *leaf;
}

bool stack_encode(const struct stack *stack, size_t room, struct buffer *out)
{
    static const uint64_t contexts[] = {[ADDRESS_USER] = PERF_CONTEXT_USER,
                                        [ADDRESS_USER_RETURN] = PERF_CONTEXT_USER,
                                        [ADDRESS_KERNEL] = PERF_CONTEXT_KERNEL,
                                        [ADDRESS_FOREIGN] = PERF_CONTEXT_GUEST};
    uint8_t *start = buffer_room(out, 8 * (2 * stack->count + 1 + CUT_CAUSES)), *at = start + 8;
    size_t i = 0;
    /* Leave room for a mark, an address and the closing marks. */
    for (; i < stack->count && (size_t)(at - start) + 8 * (2 + CUT_CAUSES) <= room; i++, at += 8) {
        const struct stack_frame *frame = &stack->frames[i];
        if (frame->kind == ADDRESS_USER || i == 0 ||
            (frame->kind != ADDRESS_USER_RETURN && frame->kind != frame[-1].kind)) {
            store_u64(at, contexts[frame->kind]);
            at += 8;
        }
        store_u64(at, frame->address);
    }
    unsigned marks = stack->extent == STACK_TRUNCATED ? 1 + stack->cut : 0;
    for (marks = i < stack->count ? 1 + CUT_TOO_DEEP : marks; marks; marks--, at += 8)
        store_u64(at, (uint64_t)PERF_CONTEXT_USER);
    store_u64(start, (uint64_t)(at - start) / 8 - 1);
    out->size += (size_t)(at - start);
    return i == stack->count;
}
