#include "profile/flame.h"

#include "profile/change.h"

/* Stacks lie in the order they were first seen, so each is a cache miss, and its functions are another. */
#define FETCH_AHEAD 12

struct flame_node {
    uint32_t function, depth;
    uint32_t first, count, ending; /* its stacks in the order; those that end here come first */
    uint32_t first_child, child_count;
    bool is_split;
    float standard_error;
    uint64_t weight;
};

struct callee {
    uint32_t count, next;
    uint64_t weight;
};

struct growth {
    struct flame *flame;
    struct callee *callees; /* by function, and then one for the stacks that end; all zero between uses */
    struct spread *spreads; /* the same, if there are several runs; or NULL */
    u32_vector seen;
    uint32_t *keys, *sorted; /* as long as the order */
};

/* Functions are numbered by name. An inverted graph is read as a ranking, so there the heaviest go first. */
static int compare_callees(const void *left, const void *right, void *context)
{
    const struct growth *growth = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int order = growth->flame->inverted ? COMPARE(growth->callees[b].weight, growth->callees[a].weight) : 0;
    return order ? order : COMPARE(a, b);
}

/* The stack at a place in the order. Those after it are likely to be wanted next. */
static inline const struct call_stack *stack_at(const struct flame *flame, size_t place)
{
    const struct call_stack *stacks = flame->calls->stacks.items;
    if (place + 2 * FETCH_AHEAD < flame->calls->stacks.count)
        __builtin_prefetch(&stacks[flame->order[place + 2 * FETCH_AHEAD]]);
    return &stacks[flame->order[place]];
}

static inline const uint32_t *function_at(const struct flame *flame, const struct call_stack *stack,
                                          uint32_t depth)
{
    return stack->functions + (flame->inverted ? (ptrdiff_t)stack->depth - 1 - depth : depth);
}

static float take_standard_error(struct growth *growth, uint32_t function)
{
    if (!growth->spreads)
        return 0;
    double error = change_standard_error(growth->flame->calls, &growth->spreads[function]);
    growth->spreads[function] = (struct spread){0};
    return (float)error;
}

/* Sorts a node's stacks by the next function in them, and gives it a child for each. */
static void split_node(struct growth *growth, uint32_t index)
{
    struct flame *flame = growth->flame;
    struct flame_node node = flame->nodes.items[index];
    uint32_t *order = flame->order + node.first, none = (uint32_t)table_count(&flame->calls->functions);
    growth->seen.count = 0;
    for (uint32_t i = 0; i < node.count; i++) {
        const struct call_stack *stack = stack_at(flame, node.first + i);
        if (node.first + i + FETCH_AHEAD < flame->calls->stacks.count)
            __builtin_prefetch(function_at(flame, stack_at(flame, node.first + i + FETCH_AHEAD), node.depth));
        uint32_t key = growth->keys[i] =
            stack->depth == node.depth ? none : *function_at(flame, stack, node.depth);
        if (!growth->callees[key].count++ && key != none)
            vector_push(&growth->seen, key);
        growth->callees[key].weight += stack->counts.period;
        /* The sort is stable, so a node that is not yet split has its stacks in their first order. */
        if (growth->spreads && key != none)
            spread_add(&growth->spreads[key], stack);
    }
    if (growth->seen.count > 1)
        qsort_r(growth->seen.items, growth->seen.count, sizeof(uint32_t), compare_callees, growth);
    uint32_t next = node.ending = growth->callees[none].count;
    node.is_split = true;
    node.first_child = (uint32_t)flame->nodes.count;
    node.child_count = (uint32_t)growth->seen.count;
    flame->nodes.items[index] = node;
    vector_each (function, &growth->seen) {
        struct callee *callee = &growth->callees[*function];
        vector_push(&flame->nodes,
                    (struct flame_node){*function, node.depth + 1, node.first + next, callee->count,
                                        .standard_error = take_standard_error(growth, *function),
                                        .weight = callee->weight});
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

/* Splits nodes under an ever lower limit. Of those that are about as heavy, the shallow ones go first. */
static void grow(struct growth *growth, struct flame_limits limits)
{
    struct flame *flame = growth->flame;
    u32_vector unsplit = {0};
    vector_push(&unsplit, 0);
    size_t split = 0;
    for (uint64_t limit = flame->nodes.items[0].weight;; limit = MAX(limit / 4 * 3, limits.least)) {
        size_t kept = 0;
        for (size_t i = 0; i < unsplit.count && split < limits.boxes; i++) {
            uint32_t index = unsplit.items[i];
            if (flame->nodes.items[index].weight < limit) {
                unsplit.items[kept++] = index;
                continue;
            }
            split_node(growth, index);
            split++;
            if (flame->nodes.items[index].depth == limits.depth)
                continue;
            for (uint32_t child = flame->nodes.items[index].first_child; child < flame->nodes.count; child++)
                vector_push(&unsplit, child);
        }
        unsplit.count = kept;
        if (!kept || split == limits.boxes || limit <= limits.least)
            break;
    }
    vector_free(&unsplit);
}

void flame_open(struct flame *flame, const struct calls *calls, bool inverted, struct flame_limits limits)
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
    if (calls_have_several_runs(calls)) {
        growth.spreads = memory_zeroed(table_count(&calls->functions) + 1, sizeof *growth.spreads);
        flame->nodes.items[0].standard_error = (float)change_standard_error_of_whole(calls, 0);
    }
    grow(&growth, limits);
    free(growth.spreads);
    free(growth.callees);
    free(growth.keys);
    free(growth.sorted);
    vector_free(&growth.seen);
    flame_prune(flame, limits.least);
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
    for (uint32_t place = first; place < first + count; place++) {
        const struct call_stack *stack = stack_at(flame, place);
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
    flame->heaviest_pruned = 0;
    vector_push(&visits, (struct visit){0});
    while (visits.count) {
        struct visit visit = visits.items[--visits.count];
        const struct flame_node *node = &flame->nodes.items[visit.node];
        uint32_t box = (uint32_t)flame->boxes.count;
        add_box(flame, node->function, visit.parent_box, node->depth);
        add_shares(flame, share_of_lane, node->first, node->ending);
        vector_last(&flame->boxes)->standard_error = node->standard_error;
        for (uint32_t index = node->first_child + node->child_count; index-- > node->first_child;) {
            const struct flame_node *child = &flame->nodes.items[index];
            if (child->is_split && child->weight >= least) {
                vector_push(&visits, (struct visit){index, box});
                continue;
            }
            if (flame->boxes.count == box + 1)
                add_box(flame, FLAME_PRUNED, box, child->depth);
            add_shares(flame, share_of_lane, child->first, child->count);
            /* The error of a sum is at most the sum of the errors. */
            vector_last(&flame->boxes)->standard_error += child->standard_error;
            flame->heaviest_pruned = MAX(flame->heaviest_pruned, child->weight);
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
