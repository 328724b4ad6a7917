#include "unwind/link_register.h"

#include "binary/symbols/clone_suffix.h"
#include "unwind/unwinder.h"

/* 0 if the sample lacks it. */
static uint64_t read_link(const struct arch *arch, uint64_t mask, const struct sample *sample)
{
    struct cursor in = cursor_over(sample->user_registers.values);
    cursor_skip(&in, sizeof(uint64_t) * (size_t)__builtin_popcountll(mask & (arch->perf_link_register - 1)));
    return mask & arch->perf_link_register ? cursor_u64(&in) : 0;
}

/* After a call, the register points into the function itself. Asking for a JIT's names now is too early. */
static bool leads_out_of(struct frame *leaf, struct locator *locator, uint64_t link)
{
    const struct mapping *mapping = locator_mapping(locator, link, ADDRESS_USER);
    if (!mapping || !mapping->executable)
        return false;
    struct frame *caller = locator_find(locator, link, ADDRESS_USER_RETURN)->frame;
    if (caller->key.object != leaf->key.object)
        return true;
    if (leaf->key.object->identity.kind == OBJECT_JIT)
        return false;
    const struct symbol *inner = frame_symbol(leaf), *outer = frame_symbol(caller);
    if (!inner || !outer || inner->range_only || outer->range_only)
        return false;
    size_t length = clone_suffix_start(inner->name);
    return length != clone_suffix_start(outer->name) || memcmp(inner->name, outer->name, length) != 0;
}

void link_register_add_caller(struct stack *stack, struct locator *locator, const struct arch *arch,
                              const struct perf_event_attr *attr, const struct sample *sample)
{
    /* These chains were unwound by their recorder. */
    if (attr->sample_max_stack == STACK_MAX_FRAMES || attr->exclude_callchain_user)
        return;
    struct stack_frame *leaf = stack->frames, *end = leaf + stack->count;
    while (leaf < end && leaf->kind != ADDRESS_USER)
        leaf++;
    if (leaf == end || stack->count == STACK_MAX_FRAMES ||
        sample->user_registers.abi == PERF_SAMPLE_REGS_ABI_32)
        return;

    uint64_t link = read_link(arch, attr->sample_regs_user, sample) & unwinder_address_mask(arch, locator);
    if (leaf + 1 < end ? leaf[1].address == link : !link)
        return;
    const struct frame_rule *rule = frame_rule(locator_find(locator, leaf->address, ADDRESS_USER)->frame);
    if (rule ? !rule->returns_by_link : !leads_out_of(leaf->frame, locator, link))
        return;
    memmove(leaf + 2, leaf + 1, (size_t)(end - leaf - 1) * sizeof *leaf);
    stack_frame_set(&leaf[1], locator_find(locator, link, ADDRESS_USER_RETURN), ADDRESS_USER_RETURN);
    stack->count++;
}
