#include "pgo/context/preinliner.h"

#include "base/map.h"
#include "pgo/context/call_order.h"
#include "pgo/context/sizes.h"

/* llvm-profgen 19's figures, in bytes of code. */
#define HOTTEST_CALL_ALLOWANCE 150000
#define INLINED_BEFORE_FACTOR 100
#define GROWTH_FACTOR 12
#define MIN_LIMIT 100
#define MAX_LIMIT 50000

struct candidate {
    struct node *node;
    uint64_t calls, size;
};

struct preinliner {
    struct tree *tree;
    const struct tree *sizes;
    uint64_t cold, hottest;
    VECTOR(struct candidate) queue; /* a heap */
};

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    if (!a->size != !b->size)
        return !a->size;
    if (a->calls != b->calls)
        return a->calls > b->calls;
    return a->size != b->size ? a->size < b->size : a->node->function->guid > b->node->function->guid;
}

static void sift_up(struct candidate *heap, size_t hole, struct candidate candidate)
{
    for (; hole && is_better(&candidate, &heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = candidate;
}

static struct candidate take_best(struct preinliner *preinliner)
{
    struct candidate *heap = preinliner->queue.items, best = heap[0];
    size_t count = --preinliner->queue.count, hole = 0;
    for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
        child += child + 1 < count && !is_better(&heap[child], &heap[child + 1]);
        heap[hole] = heap[child];
    }
    sift_up(heap, hole, heap[count]);
    return best;
}

static void consider_callees(struct preinliner *preinliner, const struct node *caller)
{
    vector_each (child, &caller->children) {
        if (!(*child)->present)
            continue;
        struct candidate candidate = {*child, node_calls(*child), sizes_find(preinliner->sizes, *child)};
        vector_push(&preinliner->queue, candidate);
        sift_up(preinliner->queue.items, preinliner->queue.count - 1, candidate);
    }
}

static bool is_worth_inlining(const struct preinliner *preinliner, const struct candidate *candidate)
{
    if (candidate->calls <= preinliner->cold)
        return false;
    double heat = candidate->calls >= preinliner->hottest
                      ? 1
                      : (double)(candidate->calls - preinliner->cold) /
                            (double)(preinliner->hottest - preinliner->cold);
    uint64_t allowance = (uint64_t)(HOTTEST_CALL_ALLOWANCE * heat) + 1;
    return candidate->size <
           allowance * (candidate->node->attributes & ATTRIBUTE_WAS_INLINED ? INLINED_BEFORE_FACTOR : 1);
}

/* Its callers have had their turn, so the contexts that they did not inline now join its own profile. */
static void gather_contexts(struct tree *tree, const node_vector *contexts)
{
    vector_each (context, contexts) {
        struct node *node = *context;
        while (node->heir)
            node = node->heir;
        if (!node->present || node->parent == &tree->root || (node->attributes & ATTRIBUTE_SHOULD_INLINE))
            continue;
        tree_detach(node);
        tree_graft(&tree->root, 0, node);
    }
}

static void inline_into(struct preinliner *preinliner, const struct node *function)
{
    uint64_t size = sizes_find(preinliner->sizes, function);
    uint64_t limit = MAX(MIN(size * GROWTH_FACTOR, MAX_LIMIT), MIN_LIMIT);
    preinliner->queue.count = 0;
    consider_callees(preinliner, function);
    while (preinliner->queue.count && size < limit) {
        struct candidate best = take_best(preinliner);
        if (!is_worth_inlining(preinliner, &best))
            continue;
        best.node->attributes |= ATTRIBUTE_SHOULD_INLINE;
        size += best.size;
        consider_callees(preinliner, best.node);
    }
}

void preinliner_run(struct tree *tree, const struct tree *sizes, uint64_t cold, uint64_t hottest)
{
    struct table contexts = TABLE_OF(node_vector);
    node_vector nodes = {0};
    tree_list(tree, &nodes);
    vector_each (node, &nodes) {
        node_vector *same = table_intern(&contexts, &(*node)->function, sizeof(*node)->function, NULL);
        if ((*node)->present)
            vector_push(same, *node);
    }
    name_vector order = {0};
    call_order_find(tree, cold, &order);
    struct preinliner preinliner = {tree, sizes, cold, hottest};
    vector_each (name, &order) {
        node_vector *same = table_find(&contexts, name, sizeof *name);
        gather_contexts(tree, same);
        vector_free(same);
        const struct node *function = tree_find_child(&tree->root, 0, *name);
        if (function && function->present)
            inline_into(&preinliner, function);
    }
    tree->is_preinlined = true;
    vector_free(&preinliner.queue);
    vector_free(&order);
    vector_free(&nodes);
    table_free(&contexts);
}
