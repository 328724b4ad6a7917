#include "profile/flame.h"

struct flame_node {
    uint32_t function, depth;
    uint32_t first, count, ending; /* its stacks in the order; those that end here come first */
    uint32_t first_child, child_count;
    uint64_t weight;
};

struct callee {
    uint32_t count, next;
    uint64_t weight;
};

struct growth {
    struct flame *flame;
    struct callee *callees; /* by function, and then one for the stacks that end; all zero between uses */
    u32_vector seen;
    uint32_t *keys, *sorted; /* as long as the order */
};

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* Sorts a node's stacks by the next function in them, and gives it a child for each. */
static void split_node(struct growth *growth, uint32_t index)
{
    struct flame *flame = growth->flame;
    struct flame_node node = flame->nodes.items[index];
    uint32_t *order = flame->order + node.first, none = (uint32_t)table_count(&flame->calls->functions);
    growth->seen.count = 0;
    for (uint32_t i = 0; i < node.count; i++) {
        const struct call_stack *stack = &flame->calls->stacks.items[order[i]];
        uint32_t key = growth->keys[i] =
            stack->depth == node.depth
                ? none
                : stack->functions[flame->inverted ? stack->depth - 1 - node.depth : node.depth];
        if (!growth->callees[key].count++ && key != none)
            vector_push(&growth->seen, key);
        growth->callees[key].weight += stack->counts.period;
    }
    vector_sort(&growth->seen, compare_numbers);
    uint32_t next = node.ending = growth->callees[none].count;
    node.first_child = (uint32_t)flame->nodes.count;
    node.child_count = (uint32_t)growth->seen.count;
    flame->nodes.items[index] = node;
    vector_each (function, &growth->seen) {
        struct callee *callee = &growth->callees[*function];
        vector_push(&flame->nodes, (struct flame_node){*function, node.depth + 1, node.first + next,
                                                       callee->count, .weight = callee->weight});
        callee->next = next;
        next += callee->count;
    }
    for (uint32_t i = 0; i < node.count; i++)
        growth->sorted[growth->callees[growth->keys[i]].next++] = order[i];
    memcpy(order, growth->sorted, node.count * sizeof *order);
    vector_each (function, &growth->seen)
        growth->callees[*function] = (struct callee){0};
    growth->callees[none] = (struct callee){0};
}

/* Splits nodes under an ever lower limit. Returns the lowest at which every node was split. */
static uint64_t grow(struct growth *growth, size_t most_boxes, uint64_t least)
{
    struct flame *flame = growth->flame;
    u32_vector unsplit = {0};
    vector_push(&unsplit, 0);
    uint64_t reached = UINT64_MAX;
    size_t split = 0;
    for (uint64_t limit = flame->nodes.items[0].weight; reached > least; limit = MAX(limit / 4 * 3, least)) {
        size_t kept = 0;
        for (size_t i = 0; i < unsplit.count && split <= most_boxes; i++) {
            uint32_t index = unsplit.items[i];
            if (index && flame->nodes.items[index].weight < limit) {
                unsplit.items[kept++] = index;
                continue;
            }
            split_node(growth, index);
            split++;
            for (uint32_t child = flame->nodes.items[index].first_child; child < flame->nodes.count; child++)
                vector_push(&unsplit, child);
        }
        if (split > most_boxes)
            break;
        unsplit.count = kept;
        reached = kept ? limit : 0;
    }
    vector_free(&unsplit);
    return reached;
}

void flame_open(struct flame *flame, const struct calls *calls, bool inverted, size_t most_boxes,
                uint64_t least)
{
    uint32_t count = (uint32_t)calls->stacks.count;
    *flame = (struct flame){calls, inverted, memory_zeroed(count, sizeof *flame->order)};
    for (uint32_t i = 0; i < count; i++)
        flame->order[i] = i;
    uint64_t weight = calls->sides[SIDE_NEW].counts.period + calls->sides[SIDE_OLD].counts.period;
    vector_push(&flame->nodes, (struct flame_node){FLAME_ALL, .count = count, .weight = weight});
    struct growth growth = {flame, memory_zeroed(table_count(&calls->functions) + 1, sizeof(struct callee)),
                            .keys = memory_zeroed(count, sizeof(uint32_t)),
                            .sorted = memory_zeroed(count, sizeof(uint32_t))};
    uint64_t reached = grow(&growth, most_boxes, least);
    free(growth.callees);
    free(growth.keys);
    free(growth.sorted);
    vector_free(&growth.seen);
    flame_prune(flame, MAX(reached, least));
}

void flame_close(struct flame *flame)
{
    free(flame->order);
    vector_free(&flame->nodes);
    vector_free(&flame->boxes);
    vector_free(&flame->shares);
}

static void add_box(struct flame *flame, uint32_t function, uint32_t parent, uint32_t depth)
{
    vector_push(&flame->boxes, (struct flame_box){function, parent, depth, (uint32_t)flame->shares.count});
}

/* Gives stacks to the last box. `share_of_lane` remembers where each lane was last put. */
static void add_shares(struct flame *flame, uint32_t *share_of_lane, uint32_t first, uint32_t count)
{
    struct flame_box *box = vector_last(&flame->boxes);
    for (const uint32_t *index = flame->order + first; index < flame->order + first + count; index++) {
        const struct call_stack *stack = &flame->calls->stacks.items[*index];
        uint32_t lane = flame_lane(stack);
        if (share_of_lane[lane] <= box->first_share) {
            vector_push(&flame->shares, (struct flame_share){lane});
            share_of_lane[lane] = (uint32_t)flame->shares.count;
            box->share_count++;
        }
        counts_add(&flame->shares.items[share_of_lane[lane] - 1].counts, stack->counts);
    }
}

struct visit {
    uint32_t node, parent_box;
};

void flame_prune(struct flame *flame, uint64_t least)
{
    AUTO_FREE uint32_t *share_of_lane =
        memory_zeroed(table_count(&flame->calls->threads) * FLAME_LANES_OF_THREAD, sizeof *share_of_lane);
    VECTOR(struct visit) visits = {0};
    flame->boxes.count = flame->shares.count = 0;
    flame->least = 0;
    vector_push(&visits, (struct visit){0});
    while (visits.count) {
        struct visit visit = visits.items[--visits.count];
        const struct flame_node *node = &flame->nodes.items[visit.node];
        uint32_t box = (uint32_t)flame->boxes.count;
        add_box(flame, node->function, visit.parent_box, node->depth);
        add_shares(flame, share_of_lane, node->first, node->ending);
        for (uint32_t index = node->first_child + node->child_count; index-- > node->first_child;) {
            const struct flame_node *child = &flame->nodes.items[index];
            if (child->weight >= least) {
                vector_push(&visits, (struct visit){index, box});
                continue;
            }
            if (flame->boxes.count == box + 1)
                add_box(flame, FLAME_PRUNED, box, child->depth);
            add_shares(flame, share_of_lane, child->first, child->count);
            flame->least = least;
        }
    }
    vector_free(&visits);
}

double flame_pruned_share(const struct flame *flame)
{
    uint64_t pruned = 0;
    vector_each (box, &flame->boxes) {
        for (uint32_t i = 0; box->function == FLAME_PRUNED && i < box->share_count; i++) {
            const struct flame_share *share = &flame->shares.items[box->first_share + i];
            pruned += flame_lane_side(share->lane) == SIDE_NEW ? share->counts.period : 0;
        }
    }
    return pruned ? (double)pruned / (double)flame->calls->sides[SIDE_NEW].counts.period : 0;
}
