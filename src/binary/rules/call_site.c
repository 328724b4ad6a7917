#include "binary/rules/call_site.h"

/* Added to distances from the return address, so that they sort as addresses do. */
#define ORIGIN (UINT64_C(1) << 63)

struct call_site {
    enum call_verdict elsewhere; /* for a callee outside `reach` */
    uint64_t target;             /* or 0 */
    code_range_vector reach;
};

const struct call_site *call_site_read(const struct code_window *code, uint64_t return_address,
                                       struct arena *arena)
{
    static const struct call_site none = {CALL_REFUTED}, indirect = {CALL_POSSIBLE};
    uint64_t target, shift = ORIGIN - return_address;
    if (!flow_follows_call(code, return_address, &target))
        return &none;
    if (!target)
        return &indirect;
    if (!code->arch->decode)
        return NULL;
    AUTO_VECTOR code_range_vector reach = {0};
    bool is_closed = flow_reach(code, target, &reach);
    vector_each (range, &reach)
        *range = (struct code_range){range->start + shift, range->end + shift};
    struct call_site site = {
        is_closed ? CALL_REFUTED : CALL_POSSIBLE,
        target + shift,
        {arena_copy(arena, reach.items, reach.count * sizeof *reach.items), reach.count}};
    return arena_copy(arena, &site, sizeof site);
}

enum call_verdict call_site_check(const struct call_site *site, uint64_t return_address, uint64_t callee)
{
    if (!site)
        return CALL_UNCHECKED;
    uint64_t place = callee - return_address + ORIGIN;
    size_t count;
    vector_count_up_to(count, &site->reach, start, place);
    return count && place < site->reach.items[count - 1].end ? CALL_PROVED : site->elsewhere;
}

bool call_site_is_call(const struct call_site *site)
{
    return site && (site->target || site->elsewhere != CALL_REFUTED);
}

uint64_t call_site_target(const struct call_site *site, uint64_t return_address)
{
    return site && site->target ? site->target - ORIGIN + return_address : 0;
}
