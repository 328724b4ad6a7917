#include "pgo/gcda/search.h"

void search_start(struct block_search *search, const struct gcov_function *function)
{
    while (search->visits.count < function->blocks.count)
        vector_push(&search->visits, (struct block_visit){0});
    search->frontier.count = 0;
    search->round++;
}

void search_free(struct block_search *search)
{
    vector_free(&search->visits);
    vector_free(&search->frontier);
}

void search_offer(struct block_search *search, uint32_t block, struct block_visit way)
{
    struct block_visit *known = &search->visits.items[block];
    if (known->round == search->round && known->cost <= way.cost)
        return;
    *known = way;
    known->round = search->round;
    heap_push(&search->frontier, (struct heap_item){way.cost, block});
}

uint32_t search_next(struct block_search *search)
{
    while (search->frontier.count) {
        struct heap_item first = search->frontier.items[0];
        heap_pop(&search->frontier);
        if (first.time == search->visits.items[first.order].cost)
            return (uint32_t)first.order;
    }
    return NO_BLOCK;
}
