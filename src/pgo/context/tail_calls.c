#include "pgo/context/tail_calls.h"

#define MAX_CHAIN 256

enum {
    NO_CHAIN,
    ONE_CHAIN,
    SEVERAL_CHAINS
};

struct tail_calls {
    const struct pgo_binary *binary;
    pair_vector calls, jumps; /* as sampled, from a position to the index of a function */
    struct table searches;    /* by the two functions */
};

/* The chains of jumps from one function to another. */
struct search {
    bool running, done;
    unsigned chains;
    uint32_t jump; /* the first of the only chain */
    const struct binary_function *next;
};

static const struct binary_function *function_at(const struct tail_calls *tails, uint32_t position)
{
    const struct func_range *func = binary_func_range(tails->binary, position);
    return func ? func->function : NULL;
}

static void add_branch(struct tail_calls *tails, const struct pair_count *branch)
{
    enum instruction_kind kind = code_kind(&tails->binary->code, branch->from);
    if (kind != INSTRUCTION_CALL && kind != INSTRUCTION_JUMP && kind != INSTRUCTION_INDIRECT_JUMP)
        return;
    const struct binary_function *from = function_at(tails, branch->from),
                                 *to = function_at(tails, branch->to);
    if (!from || !to)
        return;
    struct pair_count edge = {branch->from, table_index(to)};
    if (kind == INSTRUCTION_CALL)
        vector_push(&tails->calls, edge);
    else if (from != to)
        vector_push(&tails->jumps, edge);
}

struct tail_calls *tail_calls_new(const struct pgo_binary *binary, const struct pgo_counts *counts)
{
    struct tail_calls *tails = memory_new(struct tail_calls);
    *tails = (struct tail_calls){binary, .searches = TABLE_OF(struct search)};
    counts_each (context, counts)
        vector_each (branch, &context->branches)
            add_branch(tails, branch);
    pairs_coalesce(&tails->calls);
    pairs_coalesce(&tails->jumps);
    return tails;
}

void tail_calls_free(struct tail_calls *tails)
{
    if (!tails)
        return;
    vector_free(&tails->calls);
    vector_free(&tails->jumps);
    table_free(&tails->searches);
    free(tails);
}

static const struct binary_function *target_of(const struct tail_calls *tails, const struct pair_count *edge)
{
    return table_at(&tails->binary->functions, edge->to);
}

static struct search *search_of(struct tail_calls *tails, const struct binary_function *from,
                                const struct binary_function *goal)
{
    const struct binary_function *key[] = {from, goal};
    return table_intern(&tails->searches, key, sizeof key, NULL);
}

static unsigned count_chains(struct tail_calls *tails, const struct binary_function *from,
                             const struct binary_function *goal, unsigned depth)
{
    if (from == goal)
        return ONE_CHAIN;
    struct search *search = search_of(tails, from, goal);
    if (search->running || search->done || depth == MAX_CHAIN)
        return search->done ? search->chains : NO_CHAIN;
    search->running = true;
    const pair_vector *jumps = &tails->jumps;
    vector_each (extent, &from->extents) {
        if (function_at(tails, extent->start) != from ||
            (extent > from->extents.items && extent[-1].start == extent->start))
            continue;
        for (size_t i = pairs_first_from(jumps, extent->start);
             i < jumps->count && jumps->items[i].from < extent->end; i++) {
            const struct binary_function *next = target_of(tails, &jumps->items[i]);
            unsigned chains =
                search->chains < SEVERAL_CHAINS ? count_chains(tails, next, goal, depth + 1) : NO_CHAIN;
            if (chains)
                *search = (struct search){true, false, search->chains + chains, jumps->items[i].from, next};
        }
    }
    search->done = true;
    return search->chains;
}

void tail_calls_between(struct tail_calls *tails, uint32_t call, uint32_t reached, u32_vector *out)
{
    const struct binary_function *goal = tails->jumps.count ? function_at(tails, reached) : NULL;
    const struct binary_function *start = NULL;
    const pair_vector *calls = &tails->calls;
    size_t first = pairs_first_from(calls, call), end = first;
    for (; goal && end < calls->count && calls->items[end].from == call; end++)
        if (target_of(tails, &calls->items[end]) == goal)
            return;
    unsigned chains = NO_CHAIN;
    for (size_t i = first; i < end && chains < SEVERAL_CHAINS; i++) {
        unsigned found = count_chains(tails, target_of(tails, &calls->items[i]), goal, 0);
        start = found ? target_of(tails, &calls->items[i]) : start;
        chains += found;
    }
    for (const struct binary_function *at = start; chains == ONE_CHAIN && at != goal;) {
        const struct search *search = search_of(tails, at, goal);
        vector_push(out, search->jump);
        at = search->next;
    }
}
