#include "pgo/gcda/align.h"

/* How often each stop may move to a better block, and by how many blocks. They are in the source's order. */
#define SWEEPS 2
#define REACH 30

/* A stop with more is the join of a large switch, which is too costly to move. */
#define MAX_SOURCES 16

struct aligner {
    struct gcov_function *function;
    struct router router;
};

static uint64_t cost_by(const struct aligner *aligner, const struct move *move, uint32_t arc)
{
    return route_find(&aligner->router, move, arc).cost;
}

/* The two ways out of a test take different arcs. */
static void choose_arcs(const struct aligner *aligner, struct stop *stop)
{
    const struct gcov_block *block = block_at(aligner->function, stop->block);
    vector_each (move, &stop->moves)
        move->arc = NO_ARC;
    if (stop->kind != STOP_TEST || stop->moves.count != 2 || block->real_out != 2 || block->ends_in_call)
        return;
    struct move *moves = stop->moves.items;
    const uint32_t *arcs = block->out.items;
    uint64_t straight = cost_by(aligner, &moves[0], arcs[0]) + cost_by(aligner, &moves[1], arcs[1]);
    uint64_t crossed = cost_by(aligner, &moves[0], arcs[1]) + cost_by(aligner, &moves[1], arcs[0]);
    moves[0].arc = arcs[crossed < straight];
    moves[1].arc = arcs[crossed >= straight];
}

static void place(const struct aligner *aligner, struct stop *stop, uint32_t block, heap_vector *pending)
{
    stop->block = block;
    choose_arcs(aligner, stop);
    vector_each (move, &stop->moves)
        if (move->count)
            heap_push(pending, (struct heap_item){~move->count, block, move});
}

/* Places a stop at home, and then all that it leads to. The hottest move into a stop decides. */
static void place_from(const struct aligner *aligner, struct stop *stop)
{
    AUTO_VECTOR heap_vector pending = {0};
    place(aligner, stop, stop->home, &pending);
    while (pending.count) {
        const struct move *move = pending.items[0].value;
        heap_pop(&pending);
        if (move->to->block != NO_BLOCK)
            continue;
        struct route route = route_find(&aligner->router, move, move->arc);
        if (route.block != NO_BLOCK)
            place(aligner, move->to, route.block, &pending);
    }
}

/* Of the moves into a stop and out of it, if it were in this block. */
static uint64_t cost_around(const struct aligner *aligner, struct stop *stop, uint32_t block)
{
    uint64_t cost = 0;
    stop->block = block;
    vector_each (each, &stop->sources) {
        struct stop *source = *each;
        if (source->block == NO_BLOCK || source == stop)
            continue;
        choose_arcs(aligner, source);
        vector_each (move, &source->moves) {
            if (move->to == stop)
                cost += stop_cost(stop, block_at(aligner->function, block));
            if (move->to == stop || move->arc != NO_ARC)
                cost += cost_by(aligner, move, move->arc);
        }
    }
    choose_arcs(aligner, stop);
    vector_each (move, &stop->moves)
        cost += cost_by(aligner, move, move->arc);
    return cost;
}

/* Its first block was chosen without a look at where it leads, which is what tells a macro's tests apart. */
static void improve(const struct aligner *aligner, struct stop *stop)
{
    uint32_t now = stop->block, best = now;
    uint64_t least = UINT64_MAX;
    for (uint32_t block = now - MIN(now, REACH); block < MIN(now + REACH, aligner->function->blocks.count);
         block++) {
        if (block == now || !stop_suits(stop, block_at(aligner->function, block)))
            continue;
        if (least == UINT64_MAX)
            least = cost_around(aligner, stop, now);
        uint64_t cost = cost_around(aligner, stop, block);
        if (cost < least) {
            least = cost;
            best = block;
        }
    }
    stop->block = best;
}

/* If the move had a choice there, it avoids the arc afterwards. The first test of a loop is no choice. */
static void add_to_arc(struct aligner *aligner, const struct move *move, uint32_t number, uint64_t count)
{
    struct gcov_arc *arc = &aligner->function->arcs.items[number];
    arc->count += count;
    if (number != move->arc && arc->from != move->to->block &&
        block_at(aligner->function, arc->from)->real_out == 2)
        vector_push(&aligner->router.avoided, number);
}

static void add_to_route(struct aligner *aligner, const struct move *move, uint64_t count)
{
    const struct block_search *search = aligner->router.search;
    struct route route = route_find(&aligner->router, move, move->arc);
    if (route.arc != NO_ARC)
        add_to_arc(aligner, move, route.arc, count);
    search_each_back (block, search, route.previous)
        add_to_arc(aligner, move, search->visits.items[block].arc, count);
}

/* A test that became a conditional move has unknown odds, so half of the count goes the other way. */
static void add_counts(struct aligner *aligner, struct stop *stop)
{
    choose_arcs(aligner, stop);
    vector_each (move, &stop->moves) {
        if (!move->count || move->to->block == NO_BLOCK)
            continue;
        add_to_route(aligner, move, move->count - move->count / 2);
        add_to_route(aligner, move, move->count / 2);
        aligner->router.avoided.count = 0;
    }
}

static void list_sources(struct stop *source)
{
    vector_each (move, &source->moves)
        if (!move->to->sources.count || *vector_last(&move->to->sources) != source)
            vector_push(&move->to->sources, source);
}

static bool may_move(const struct stop *stop)
{
    return stop->block != NO_BLOCK && stop->block > EXIT_BLOCK && stop->sources.count <= MAX_SOURCES;
}

void align_stops(struct gcov_function *function, const stop_vector *stops, struct block_search *search)
{
    struct aligner aligner = {function, {function, search}};
    vector_each (stop, stops) {
        (*stop)->block = (*stop)->kind == STOP_EXIT ? EXIT_BLOCK : NO_BLOCK;
        (*stop)->home = (*stop)->kind == STOP_ENTRY ? ENTRY_BLOCK : stop_find_home(*stop, function);
        list_sources(*stop);
    }
    vector_each (stop, stops)
        if ((*stop)->block == NO_BLOCK && (*stop)->home != NO_BLOCK && (*stop)->moves.count)
            place_from(&aligner, *stop);
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        vector_each (stop, stops)
            if (may_move(*stop))
                improve(&aligner, *stop);
    vector_each (stop, stops)
        if ((*stop)->block != NO_BLOCK)
            add_counts(&aligner, *stop);
    vector_free(&aligner.router.avoided);
}
