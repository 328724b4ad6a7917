#include "profile/call_tree.h"

#include "base/text.h"

/* Samples lie in the order that they were first seen, so each is a cache miss. */
#define FETCH_AHEAD 12

struct tree_tally {
    uint32_t count, next;
    uint64_t weight;
};

void call_tree_open(struct call_tree *tree, const struct profile *profile, bool from_root)
{
    size_t count = table_count(&profile->functions);
    *tree = (struct call_tree){
        from_root, .functions = memory_zeroed(profile->locations.count, sizeof(uint32_t)),
        .tallies = memory_zeroed(count + 1, sizeof *tree->tallies), .function_count = (uint32_t)count};
    for (size_t i = 0; i < profile->locations.count; i++)
        tree->functions[i] = profile->locations.items[i].function;
}

/* Their own numbers depend on how threads happened to share the work. */
static int compare_locations(const void *left, const void *right, void *context)
{
    const struct profile *profile = context;
    const struct location *a = &profile->locations.items[*(const uint32_t *)left],
                          *b = &profile->locations.items[*(const uint32_t *)right];
    struct call first = profile_leaf_call(profile, a), second = profile_leaf_call(profile, b);
    const int orders[] = {COMPARE(a->function, b->function), text_compare(first.file, second.file),
                          COMPARE(first.line, second.line), COMPARE(a->offset, b->offset)};
    for (size_t i = 0; i < countof(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

uint32_t *call_tree_by_location(struct call_tree *tree, const struct profile *profile)
{
    uint32_t count = (uint32_t)profile->locations.count, *locations = memory_zeroed(count, sizeof *locations);
    for (uint32_t i = 0; i < count; i++)
        locations[i] = i;
    qsort_r(locations, count, sizeof *locations, compare_locations, (void *)profile);
    for (uint32_t i = 0; i < count; i++)
        tree->functions[locations[i]] = i;
    free(tree->tallies);
    tree->tallies = memory_zeroed(count + 1, sizeof *tree->tallies);
    tree->function_count = count;
    return locations;
}

struct counts call_tree_counts(const struct call_tree *tree, struct tree_node node)
{
    struct counts counts = {0};
    for (uint32_t i = 0; i < node.count; i++)
        counts_add(&counts, tree->walkers.items[node.first + i].sample->counts);
    return counts;
}

void call_tree_close(struct call_tree *tree)
{
    vector_free(&tree->walkers);
    vector_free(&tree->spare);
    vector_free(&tree->seen);
    free(tree->functions);
    free(tree->tallies);
}

struct tree_node call_tree_add_all(struct call_tree *tree, const struct profile *profile)
{
    struct tree_node root = {NO_ID, .count = (uint32_t)profile->samples.count};
    vector_reserve(&tree->walkers, root.count);
    vector_each (sample, &profile->samples) {
        root.weight = saturating_add(root.weight, (*sample)->counts.period);
        vector_push(&tree->walkers, call_tree_walker(tree, *sample, 0));
    }
    return root;
}

/* Moves each walker on by one function, and lists the functions that they came to. */
static void tally_functions(struct call_tree *tree, struct walker *walkers, uint32_t count)
{
    uint32_t step = tree->from_root ? UINT32_MAX : 1, none = tree->function_count;
    tree->seen.count = 0;
    for (struct walker *walker = walkers, *last = walkers + count - 1; walker <= last; walker++) {
        const struct walker *later = last - walker > FETCH_AHEAD ? walker + FETCH_AHEAD : last;
        __builtin_prefetch(later->sample);
        __builtin_prefetch(later->sample->stack + (later->position == UINT32_MAX ? 0 : later->position));
        const struct profile_sample *sample = walker->sample;
        walker->function = none;
        if (walker->position >= sample->depth)
            continue;
        walker->function = tree->functions[sample->stack[walker->position]];
        walker->position += step;
        struct tree_tally *tally = &tree->tallies[walker->function];
        if (!tally->count++)
            vector_push(&tree->seen, walker->function);
        tally->weight = saturating_add(tally->weight, sample->counts.period);
    }
}

static int compare_children(const void *left, const void *right, void *context)
{
    const struct call_tree *tree = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int order = tree->heaviest_first ? COMPARE(tree->tallies[b].weight, tree->tallies[a].weight) : 0;
    return order ? order : COMPARE(a, b);
}

/* Forgets the functions that are too light, and sorts the others. Returns the number of their walkers. */
static uint32_t choose_children(struct call_tree *tree)
{
    uint32_t walkers = 0;
    size_t kept = 0;
    vector_each (function, &tree->seen) {
        if (tree->tallies[*function].weight < tree->min_weight) {
            tree->tallies[*function] = (struct tree_tally){0};
            continue;
        }
        walkers += tree->tallies[*function].count;
        tree->seen.items[kept++] = *function;
    }
    tree->seen.count = kept;
    if (kept > 1)
        qsort_r(tree->seen.items, kept, sizeof(uint32_t), compare_children, tree);
    return walkers;
}

/* Those without a child stay in place, packed at the front, so only the others need room. */
static void sort_walkers(struct call_tree *tree, struct walker *walkers, uint32_t count, uint32_t moving)
{
    vector_reserve(&tree->spare, moving);
    struct walker *staying = walkers;
    for (const struct walker *walker = walkers; walker < walkers + count; walker++) {
        struct tree_tally *tally = &tree->tallies[walker->function];
        *(tally->count ? &tree->spare.items[tally->next++] : staying++) = *walker;
    }
    memcpy(staying, tree->spare.items, moving * sizeof *walkers);
}

uint32_t call_tree_split(struct call_tree *tree, struct tree_node node, tree_node_vector *children)
{
    if (!node.count)
        return 0;
    struct walker *walkers = tree->walkers.items + node.first;
    tally_functions(tree, walkers, node.count);
    uint32_t moving = choose_children(tree), staying = node.count - moving, next = 0;
    vector_each (function, &tree->seen) {
        struct tree_tally *tally = &tree->tallies[*function];
        vector_push(children, (struct tree_node){*function, node.depth + 1, node.first + staying + next,
                                                 tally->count, tally->weight});
        tally->next = next;
        next += tally->count;
    }
    if (moving && (staying || tree->seen.count > 1))
        sort_walkers(tree, walkers, node.count, moving);
    vector_each (function, &tree->seen)
        tree->tallies[*function] = (struct tree_tally){0};
    return staying;
}
