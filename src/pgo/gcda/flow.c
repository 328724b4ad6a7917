#include "pgo/gcda/flow.h"

#include "pgo/gcda/search.h"

/* The cost of doubling an arc's count. Taking from a count is dearer, and so is giving one to a fake arc. */
#define DOUBLING 1000
#define EMPTYING (10 * DOUBLING)
#define FAKE (50 * DOUBLING)

struct repair {
    struct gcov_function *function;
    struct block_search search;
    int64_t *excess; /* by block: what enters it, less what leaves */
};

static uint64_t cost_to_add(const struct gcov_arc *arc, uint64_t amount)
{
    double share = (double)amount / (double)(arc->count + amount);
    return 1 + (uint64_t)(DOUBLING * share) + (arc->flags & ARC_FAKE ? FAKE : 0);
}

static uint64_t cost_to_take(const struct gcov_arc *arc, uint64_t amount)
{
    return 1 + (uint64_t)(EMPTYING * MIN((double)amount / (double)arc->count, 1));
}

static void start_at(struct repair *repair, uint32_t block)
{
    search_start(&repair->search, repair->function);
    search_offer(&repair->search, block, (struct block_visit){0, NO_BLOCK});
}

static void offer_successors(struct repair *repair, uint32_t block, uint64_t amount)
{
    uint64_t cost = repair->search.visits.items[block].cost;
    vector_each (number, &repair->function->blocks.items[block].out) {
        const struct gcov_arc *arc = &repair->function->arcs.items[*number];
        search_offer(&repair->search, arc->to,
                     (struct block_visit){cost + cost_to_add(arc, amount), block, *number});
    }
}

static void offer_predecessors(struct repair *repair, uint32_t block, uint64_t amount)
{
    uint64_t cost = repair->search.visits.items[block].cost;
    vector_each (number, &repair->function->blocks.items[block].in) {
        const struct gcov_arc *arc = &repair->function->arcs.items[*number];
        if (arc->count)
            search_offer(&repair->search, arc->from,
                         (struct block_visit){cost + cost_to_take(arc, amount), block, *number});
    }
}

/* The arc by which the search came to a block, or NULL at the start of the path. */
static struct gcov_arc *arc_into(const struct repair *repair, uint32_t block)
{
    const struct block_visit *visit = &repair->search.visits.items[block];
    return visit->previous == NO_BLOCK ? NULL : &repair->function->arcs.items[visit->arc];
}

/* Moves excess to the nearest block with too little. There is one, back along what entered. */
static void drain(struct repair *repair, uint32_t source)
{
    uint64_t amount = (uint64_t)repair->excess[source];
    uint32_t sink;
    start_at(repair, source);
    while (repair->excess[sink = search_next(&repair->search)] >= 0) {
        offer_successors(repair, sink, amount);
        offer_predecessors(repair, sink, amount);
    }
    amount = MIN(amount, (uint64_t)-repair->excess[sink]);
    search_each_back (block, &repair->search, sink) {
        const struct gcov_arc *arc = arc_into(repair, block);
        if (arc && arc->to != block)
            amount = MIN(amount, arc->count);
    }
    search_each_back (block, &repair->search, sink) {
        struct gcov_arc *arc = arc_into(repair, block);
        if (arc)
            arc->count += arc->to == block ? amount : -amount;
    }
    repair->excess[source] -= (int64_t)amount;
    repair->excess[sink] += (int64_t)amount;
}

/* Appends the arcs of the likeliest path, if there is one. */
static bool find_path(struct repair *repair, uint32_t from, uint32_t to, u32_vector *arcs)
{
    start_at(repair, from);
    for (uint32_t block; (block = search_next(&repair->search)) != to; offer_successors(repair, block, 1))
        if (block == NO_BLOCK)
            return false;
    search_each_back (block, &repair->search, to)
        if (block != from)
            vector_push(arcs, repair->search.visits.items[block].arc);
    return true;
}

static void mark_reached(const struct gcov_function *function, uint32_t start, bool *reached)
{
    AUTO_VECTOR u32_vector pending = {0};
    vector_push(&pending, start);
    while (pending.count) {
        uint32_t block = pending.items[--pending.count];
        if (reached[block])
            continue;
        reached[block] = true;
        vector_each (number, &function->blocks.items[block].out)
            if (function->arcs.items[*number].count)
                vector_push(&pending, function->arcs.items[*number].to);
    }
}

/* A long loop may have been sampled without its start. gcc would take it for one that nothing enters. */
static void connect_loops(struct repair *repair)
{
    struct gcov_function *function = repair->function;
    AUTO_FREE bool *reached = memory_zeroed(function->blocks.count, sizeof *reached);
    mark_reached(function, ENTRY_BLOCK, reached);
    vector_each (arc, &function->arcs) {
        if (!arc->count || reached[arc->from])
            continue;
        mark_reached(function, arc->from, reached);
        AUTO_VECTOR u32_vector cycle = {0};
        if (find_path(repair, ENTRY_BLOCK, arc->from, &cycle) &&
            find_path(repair, arc->from, ENTRY_BLOCK, &cycle))
            vector_each (number, &cycle)
                function->arcs.items[*number].count++;
    }
}

void flow_repair(struct gcov_function *function)
{
    AUTO_FREE int64_t *excess = memory_zeroed(function->blocks.count, sizeof *excess);
    struct repair repair = {function, .excess = excess};
    vector_each (arc, &function->arcs) {
        excess[arc->from] -= (int64_t)arc->count;
        excess[arc->to] += (int64_t)arc->count;
    }
    int64_t returns = MAX(MIN(excess[EXIT_BLOCK], -excess[ENTRY_BLOCK]), 0);
    vector_last(&function->arcs)->count += (uint64_t)returns;
    excess[EXIT_BLOCK] -= returns;
    excess[ENTRY_BLOCK] += returns;
    for (uint32_t block = 0; block < function->blocks.count; block++)
        while (excess[block] > 0)
            drain(&repair, block);
    connect_loops(&repair);
    search_free(&repair.search);
}
