#include "view/web/page_stacks.h"

#include "base/text.h"
#include "profile/compare/comparison.h"

/* In a key, this sets a place apart from the `above` of a stack that has ended. */
#define CONTINUES (UINT32_C(1) << 31)
#define FETCH_AHEAD 8

struct call page_stacks_call(const struct profile *profile, uint32_t location)
{
    struct call call = profile_leaf_call(profile, &profile->locations.items[location]);
    return call.file && call.line ? call : (struct call){.function = call.function};
}

static int compare_places(const void *left, const void *right, void *profile)
{
    struct call a = page_stacks_call(profile, *(const uint32_t *)left),
                b = page_stacks_call(profile, *(const uint32_t *)right);
    if (a.function != b.function)
        return COMPARE(a.function, b.function);
    return a.line != b.line ? COMPARE(a.line, b.line) : text_compare(a.file, b.file);
}

static void number_places(struct page_stacks *stacks, const struct profile *profile)
{
    size_t count = profile->locations.count;
    AUTO_FREE uint32_t *order = memory_zeroed(count, sizeof *order);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_places, (void *)profile);
    stacks->place_of = memory_zeroed(count, sizeof *stacks->place_of);
    for (size_t i = 0; i < count; i++) {
        if (!i || compare_places(&order[i - 1], &order[i], (void *)profile) != 0)
            vector_push(&stacks->places, order[i]);
        stacks->place_of[order[i]] = (uint32_t)stacks->places.count - 1;
    }
}

/* A callchain may lack the function that its sample fell in, as one without the kernel's frames does. */
static struct page_stack stack_of(struct page_stacks *stacks, const struct profile *profile,
                                  const struct profile_sample *sample)
{
    const struct location *locations = profile->locations.items;
    for (uint32_t above = 0; above < sample->depth; above++)
        if (locations[sample->stack[above]].function == locations[sample->leaf].function)
            return (struct page_stack){sample->stack, sample->depth, above};
    uint32_t above = sample->depth && profile_function(profile, locations[sample->stack[0]].function)->kind ==
                                          FUNCTION_WAITING;
    uint32_t *longer = arena_allocate(&stacks->arena, ((size_t)sample->depth + 1) * sizeof *longer);
    memcpy(longer, sample->stack, above * sizeof *longer);
    longer[above] = sample->leaf;
    memcpy(longer + above + 1, sample->stack + above, (sample->depth - above) * sizeof *longer);
    return (struct page_stack){longer, sample->depth + 1, above};
}

struct keyed_stack {
    struct page_stack stack;
    uint32_t key, sample;
};

/* Stacks that are equal for so many places from the root. */
struct stack_range {
    struct keyed_stack *first, *end;
    uint32_t shared;
};

/* Gives each its next key, and returns whether they differ. */
static bool step_keys(const struct page_stacks *stacks, struct stack_range range)
{
    bool differ = false;
    for (struct keyed_stack *each = range.first; each < range.end; each++) {
        if (range.end - each > FETCH_AHEAD)
            __builtin_prefetch(each[FETCH_AHEAD].stack.locations + each[FETCH_AHEAD].stack.depth -
                               range.shared);
        each->key = range.shared < each->stack.depth
                        ? CONTINUES | page_stacks_place(stacks, &each->stack, range.shared)
                        : each->stack.above;
        differ |= each->key != range.first->key;
    }
    return differ;
}

static int compare_keys(const void *left, const void *right)
{
    return COMPARE(((const struct keyed_stack *)left)->key, ((const struct keyed_stack *)right)->key);
}

static void add_distinct(struct page_stacks *stacks, struct stack_range equal)
{
    for (const struct keyed_stack *each = equal.first; each < equal.end; each++)
        stacks->of_sample[each->sample] = (uint32_t)stacks->all.count;
    vector_push(&stacks->all, equal.first->stack);
}

/* Sorts by one place at a time, so that a prefix which all share is read only once. */
static void sort_stacks(struct page_stacks *stacks, struct stack_range all)
{
    AUTO_VECTOR VECTOR(struct stack_range) pending = {0};
    vector_push(&pending, all);
    while (pending.count) {
        struct stack_range range = pending.items[--pending.count];
        if (range.end - range.first == 1 || range.shared > range.first->stack.depth) {
            add_distinct(stacks, range);
            continue;
        }
        if (step_keys(stacks, range))
            qsort(range.first, (size_t)(range.end - range.first), sizeof *range.first, compare_keys);
        for (struct keyed_stack *end = range.end, *first = end; end > range.first; end = first) {
            while (first > range.first && first[-1].key == end[-1].key)
                first--;
            vector_push(&pending, (struct stack_range){first, end, range.shared + 1});
        }
    }
}

void page_stacks_open(struct page_stacks *stacks, const struct profile *profile)
{
    size_t count = profile->samples.count;
    *stacks = (struct page_stacks){.of_sample = memory_zeroed(count, sizeof *stacks->of_sample)};
    number_places(stacks, profile);
    AUTO_FREE struct keyed_stack *keyed = memory_zeroed(count, sizeof *keyed);
    for (uint32_t i = 0; i < count; i++)
        keyed[i] = (struct keyed_stack){stack_of(stacks, profile, profile->samples.items[i]), .sample = i};
    if (count)
        sort_stacks(stacks, (struct stack_range){keyed, keyed + count});
}

void page_stacks_close(struct page_stacks *stacks)
{
    vector_free(&stacks->all);
    vector_free(&stacks->places);
    free(stacks->of_sample);
    free(stacks->place_of);
    arena_free(&stacks->arena);
}
