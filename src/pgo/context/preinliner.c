#include "pgo/context/preinliner.h"

#include "pgo/context/call_order.h"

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
    uint64_t cold, hottest;
    /* The bytes that each copy of a function took, as its node's total. A path runs from callee to callers.
     */
    struct trie sizes;
    VECTOR(struct candidate) queue; /* a heap, in which ties fall as they do in LLVM's */
};

/* Where the scope comes from DWARF and the profile has probes, a call is known by its discriminator. */
static struct node *size_node(struct trie *sizes, const struct inline_scope *scope, bool by_discriminator)
{
    struct node *node = trie_child(sizes, &sizes->root, 0, scope->function);
    for (; scope->caller; scope = scope->caller) {
        location probe = location_of(binary_probe_index(location_discriminator(scope->call)), 0);
        node = trie_child(sizes, node, by_discriminator ? probe : scope->call, scope->caller->function);
    }
    node->present = true;
    return node;
}

static void measure_extent(struct trie *sizes, struct pgo_binary *binary, struct extent extent)
{
    const struct inline_scope *previous = NULL;
    struct node *node = NULL;
    code_each (at, &binary->code, extent.start, extent.end - 1) {
        const struct inline_scope *scope = binary_debug_loc(binary, at).scope;
        if (!scope)
            continue;
        if (scope != previous)
            node = size_node(sizes, scope, binary->has_probes);
        previous = scope;
        node->total += code_size(&binary->code, at);
    }
}

static void measure(struct trie *sizes, struct pgo_binary *binary, const struct probes *probes)
{
    table_each (const struct binary_function, function, &binary->functions)
        for (size_t i = 0; function->sampled && i < function->extents.count; i++)
            measure_extent(sizes, binary, function->extents.items[i]);
    /* A copy that was optimised away has probes but no instructions, and costs nothing. */
    vector_each (scope, &probes->scopes)
        if ((*scope)->probes.count)
            size_node(sizes, *scope, false);
}

/* The size of the copy that has the most of a context in common with it. */
static uint64_t size_of(const struct trie *sizes, const struct node *context)
{
    const struct node *nearest = &sizes->root, *measured = NULL;
    for (location call = 0; context->parent; call = context->call, context = context->parent) {
        const struct node *next = trie_find_child(nearest, call, context->function);
        if (!next)
            break;
        nearest = next;
        measured = next->present ? next : measured;
    }
    /*
     * If it was inlined everywhere, any copy will do. If it is only on stacks, llvm-profgen takes the size of
     * whichever function comes first, and choosing otherwise would lead to a very different profile.
     */
    while (!measured && nearest->children.count) {
        nearest = nearest->children.items[0];
        measured = nearest->present ? nearest : NULL;
    }
    return measured ? measured->total : 0;
}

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
        struct candidate candidate = {*child, node_calls(*child), size_of(&preinliner->sizes, *child)};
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
static void gather_contexts(struct trie *trie, const node_vector *contexts)
{
    vector_each (context, contexts) {
        struct node *node = *context;
        while (node->moved_to)
            node = node->moved_to;
        if (!node->present || node->parent == &trie->root || (node->attributes & ATTRIBUTE_SHOULD_INLINE))
            continue;
        trie_detach(node);
        trie_graft(&trie->root, 0, node);
    }
}

static void inline_into(struct preinliner *preinliner, const struct node *function)
{
    uint64_t size = size_of(&preinliner->sizes, function);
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

void preinliner_run(struct trie *trie, struct pgo_binary *binary, const struct probes *probes, uint64_t cold,
                    uint64_t hottest)
{
    struct preinliner preinliner = {cold, hottest};
    measure(&preinliner.sizes, binary, probes);
    AUTO_VECTOR function_vector functions = call_order_bottom_up(trie, cold);
    for (size_t i = functions.count; i--;) {
        AUTO_VECTOR node_vector contexts = functions.items[i];
        gather_contexts(trie, &contexts);
        const struct node *function = trie_find_child(&trie->root, 0, contexts.items[0]->function);
        if (function && function->present)
            inline_into(&preinliner, function);
    }
    trie->is_preinlined = true;
    trie_free(&preinliner.sizes);
    vector_free(&preinliner.queue);
}
