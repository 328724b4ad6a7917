#include "unwind/caller_check.h"

#include "binary/rules/jit_code.h"

/* Nothing is mapped below vm.mmap_min_addr. */
#define LOWEST_CODE 4096

static bool is_jit(const struct frame *frame)
{
    return frame->key.object->identity.kind == OBJECT_JIT;
}

enum call_verdict caller_check_call(const struct caller_claim *claim)
{
    uint64_t address = claim->return_address;
    uint64_t callee = claim->callee->address - (claim->callee->kind == ADDRESS_USER_RETURN);
    const struct mapping *mapping = locator_mapping(claim->locator, address, ADDRESS_USER);
    if (!mapping || !mapping->executable)
        return CALL_REFUTED;
    struct frame *frame = locator_find(claim->locator, address, ADDRESS_USER_RETURN)->frame;
    if (is_jit(frame)) {
        CLEANUP(jit_code_unlock)
        struct jit_code *code = jit_code_lock(frame->key.object, claim->arch, claim->locator->time);
        enum call_verdict verdict = call_site_check(jit_code_call_site(code, address), address, callee);
        /* An interpreter pushes return addresses by itself, and calls are patched while they wait. */
        return verdict == CALL_REFUTED ? CALL_UNCHECKED : verdict;
    }
    const struct frame_rule *rule = frame_rule(frame);
    const struct call_site *site = frame_call_site(frame);
    bool is_planted = rule && (rule->signal_frame || (rule->outermost && !call_site_is_call(site)));
    return is_planted ? CALL_POSSIBLE : call_site_check(site, address, callee);
}

static bool may_be_return_address(const struct caller_claim *claim, uint64_t word)
{
    if (word < LOWEST_CODE || word - claim->copy->start < claim->copy->bytes.size)
        return false;
    const struct mapping *mapping = locator_mapping(claim->locator, word, ADDRESS_USER);
    if (!mapping || !mapping->executable)
        return false;
    if (mapping->object->identity.kind == OBJECT_JIT)
        return true;
    struct caller_claim other = *claim;
    other.return_address = word;
    return caller_check_call(&other) != CALL_REFUTED;
}

bool caller_check_skips_none(const struct caller_claim *claim)
{
    uint64_t word;
    for (uint64_t at = claim->lowest; at < claim->slot && stack_copy_read(claim->copy, at, &word);
         at += claim->copy->word_size)
        if (may_be_return_address(claim, word & claim->address_mask))
            return false;
    return true;
}

bool caller_check(const struct caller_claim *claim)
{
    const struct located *caller = locator_find(claim->locator, claim->return_address, ADDRESS_USER_RETURN);
    if (!caller->executable)
        return false;
    /* This is the usual case in JIT code, and needs none of its bytes. */
    bool to_jit = is_jit(caller->frame);
    if (to_jit && caller_check_skips_none(claim))
        return true;
    switch (caller_check_call(claim)) {
    case CALL_PROVED:
        return true;
    case CALL_POSSIBLE:
        return claim->by_instructions || (!to_jit && caller_check_skips_none(claim));
    case CALL_UNCHECKED:
        return (claim->by_instructions && claim->by_frame_pointer) ||
               (!to_jit && caller_check_skips_none(claim));
    case CALL_REFUTED:
        break;
    }
    return false;
}
