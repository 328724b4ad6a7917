#include "pgo/gcda/route.h"

/* What each disagreement with the machine code costs, as fitted to the counts of instrumented builds. */
enum {
    COST_TAIL_CALL = 10,    /* an indirect jump is more often a switch */
    COST_UNSEEN_BLOCK = 40, /* none of its lines ran; less for each that did */
    COST_LOST_LINE = 130,   /* it ran, and no block of the route has it */
    COST_MISSING_TEST = 100,
    COST_DETOUR = 120,
    COST_SPLIT_TEST = 200,
    COST_MISSING_CALL = 300,
    COST_EXTRA_CALL = 550, /* gcc ends no block at a pure call */
    COST_EXTRA_STOP = 600, /* one that suits no block, such as a test that the vectoriser made */
    COST_RESTART = 800,    /* a tail call that became a loop */
    COST_WRONG_LINE = 1200,
    COST_MISPLACED_STOP = 1400,
    COST_EXCEPTION = 3000,
    COST_LIMIT = 4000,
    COST_IMPOSSIBLE = 1000000,
};

static bool is_branch(const struct stop *stop)
{
    return stop->kind == STOP_TEST || stop->kind == STOP_INDIRECT_JUMP;
}

/* A function's computed gotos all lead to such a block. It leaves by a fake arc, and others come back. */
static bool is_dispatcher(const struct gcov_block *block)
{
    return block->ends_in_call && !block->real_out && !block->lines.count;
}

uint64_t stop_cost(const struct stop *stop, const struct gcov_block *block)
{
    if (stop->kind == STOP_INDIRECT_JUMP && is_dispatcher(block))
        return 0;
    bool has_line = line_set_has(&block->lines, stop->line);
    if (stop->kind == STOP_INDIRECT_JUMP && has_line && block->real_out <= 2)
        return block->ends_in_call ? COST_TAIL_CALL : COST_EXTRA_CALL;
    if (is_branch(stop) ? block_ends_in_test(block) : block->ends_in_call)
        return has_line ? 0 : COST_WRONG_LINE;
    return has_line && stop->kind != STOP_TEST ? COST_EXTRA_CALL : COST_IMPOSSIBLE;
}

bool stop_suits(const struct stop *stop, const struct gcov_block *block)
{
    return stop_cost(stop, block) < COST_WRONG_LINE;
}

uint32_t stop_find_home(const struct stop *stop, const struct gcov_function *function)
{
    uint32_t home = NO_BLOCK;
    uint64_t least = UINT64_MAX;
    for (uint32_t number = 0; number < function->blocks.count && least; number++) {
        const struct gcov_block *block = block_at(function, number);
        if (stop_suits(stop, block) && stop_cost(stop, block) < least) {
            least = stop_cost(stop, block);
            home = number;
        }
    }
    return home;
}

static uint64_t cost_to_enter(const struct gcov_block *block, const struct move *move)
{
    uint64_t seen = 0;
    vector_each (line, &block->lines)
        seen += line_set_has(&move->lines, *line);
    return block->lines.count ? COST_UNSEEN_BLOCK / ((1 + seen) * (1 + seen)) : 0;
}

static uint64_t cost_to_pass(const struct gcov_block *block, const struct move *move)
{
    uint64_t cost = 1 + cost_to_enter(block, move);
    if (block_ends_in_test(block))
        return cost + COST_MISSING_TEST;
    return block->ends_in_call ? cost + COST_MISSING_CALL : cost;
}

static uint64_t cost_to_end(const struct router *router, const struct move *move, const struct gcov_arc *arc)
{
    const struct stop *to = move->to;
    const struct gcov_block *block = block_at(router->function, arc->to);
    if (to->block == NO_BLOCK)
        return stop_cost(to, block) + cost_to_enter(block, move);
    if (to->block != arc->to)
        return COST_IMPOSSIBLE;
    return to->kind == STOP_EXIT && (arc->flags & ARC_FAKE) ? COST_EXCEPTION : 0;
}

static uint64_t cost_of_arc(const struct router *router, uint32_t number)
{
    const struct gcov_arc *arc = &router->function->arcs.items[number];
    const struct gcov_block *from = block_at(router->function, arc->from);
    if (arc->from == EXIT_BLOCK)
        return router->function->has_fake_entries ? 0 : COST_RESTART;
    if (from->ends_in_call && !(arc->flags & ARC_FALLTHROUGH))
        return is_dispatcher(from) ? 0 : COST_EXCEPTION;
    vector_each (avoided, &router->avoided)
        if (*avoided == number)
            return COST_DETOUR;
    return 0;
}

static uint64_t cost_of_lost_lines(const struct router *router, const struct move *move, struct route route)
{
    uint64_t cost = 0;
    vector_each (line, &move->lines) {
        bool found = line_set_has(&block_at(router->function, move->from->block)->lines, *line) ||
                     line_set_has(&block_at(router->function, route.block)->lines, *line);
        search_each_back (block, router->search, route.previous)
            found = found || line_set_has(&block_at(router->function, block)->lines, *line);
        cost += found ? 0 : COST_LOST_LINE;
    }
    return cost;
}

/* One block can hold several calls, a switch that became many tests, or a test that became two. */
static uint64_t cost_to_stay(const struct router *router, const struct move *move)
{
    const struct stop *from = move->from, *to = move->to;
    const struct gcov_block *block = block_at(router->function, from->block);
    if (from == to || from->kind == STOP_ENTRY || (to->block != NO_BLOCK && to->block != from->block))
        return COST_IMPOSSIBLE;
    uint64_t cost = stop_cost(to, block);
    if (is_branch(from) && block->real_out <= 2 && stop_suits(from, block))
        cost += is_branch(to) ? COST_SPLIT_TEST : COST_IMPOSSIBLE;
    return MIN(cost, to->home == NO_BLOCK ? COST_EXTRA_STOP : COST_MISPLACED_STOP);
}

static void consider(const struct router *router, const struct move *move, struct route route,
                     struct route *best)
{
    if (route.cost >= best->cost)
        return;
    route.cost += cost_of_lost_lines(router, move, route);
    if (route.cost < best->cost)
        *best = route;
}

/* `way` has the cost up to its arc. */
static void follow_arc(const struct router *router, const struct move *move, struct block_visit way,
                       struct route *best)
{
    const struct gcov_arc *arc = &router->function->arcs.items[way.arc];
    way.cost += cost_of_arc(router, way.arc);
    search_offer(router->search, arc->to, way);
    consider(router, move,
             (struct route){way.cost + cost_to_end(router, move, arc), arc->to, way.arc, way.previous}, best);
}

struct route route_find(const struct router *router, const struct move *move, uint32_t arc)
{
    struct block_search *search = router->search;
    uint32_t start = move->from->block;
    struct route best = {COST_LIMIT, NO_BLOCK, NO_ARC, NO_BLOCK};
    consider(router, move, (struct route){cost_to_stay(router, move), start, NO_ARC, NO_BLOCK}, &best);
    search_start(search, router->function);
    vector_each (out, &block_at(router->function, start)->out)
        if (arc == NO_ARC || arc == *out)
            follow_arc(router, move, (struct block_visit){0, NO_BLOCK, *out}, &best);
    for (uint32_t block; (block = search_next(search)) != NO_BLOCK;) {
        uint64_t cost = search->visits.items[block].cost;
        if (cost >= best.cost)
            break;
        cost += cost_to_pass(block_at(router->function, block), move);
        vector_each (out, &block_at(router->function, block)->out)
            follow_arc(router, move, (struct block_visit){cost, block, *out}, &best);
    }
    return best;
}
