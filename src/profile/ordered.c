#include "profile/ordered.h"

#include "base/text.h"

int ordered_compare_objects(struct object *a, struct object *b)
{
    if (a == b)
        return 0;
    int order = strcmp(a->identity.path, b->identity.path);
    return order ? order
                 : memcmp(object_known_build_id(a).bytes, object_known_build_id(b).bytes, BUILD_ID_MAX);
}

struct placing {
    enum ordered_grain grain;
    bool with_inlines;
};

static int compare_inlined(const struct source_chain *a, const struct source_chain *b)
{
    uint32_t count = a ? a->count : 1;
    int order = COMPARE(count, b ? b->count : 1);
    for (uint32_t i = 0; a && b && !order && i + 1 < count; i++)
        order = text_compare(a->places[i].function, b->places[i].function);
    return order;
}

static int compare_places(const void *left, const void *right, void *context)
{
    const struct placing *placing = context;
    struct frame *a = *(struct frame *const *)left, *b = *(struct frame *const *)right;
    int order = ordered_compare_objects(a->key.object, b->key.object);
    if (!order && placing->grain == ORDERED_BY_ADDRESS)
        order = COMPARE(frame_lookup_offset(a), frame_lookup_offset(b));
    if (!order)
        order = COMPARE(a->key.flags & FRAME_INLINED, b->key.flags & FRAME_INLINED);
    if (!order)
        order = text_compare(frame_name(a), frame_name(b));
    return order || !placing->with_inlines ? order : compare_inlined(frame_source(a), frame_source(b));
}

/* Returns each frame's place, by its id. */
static uint32_t *number_places(struct ordered *ordered, const struct frames *frames, struct placing placing)
{
    size_t count = frames_count(frames);
    AUTO_FREE struct frame **sorted = frames_sorted(frames);
    qsort_r(sorted, count, sizeof(struct frame *), compare_places, &placing);
    uint32_t *numbers = memory_zeroed(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++) {
        if (!i || compare_places(&sorted[i - 1], &sorted[i], &placing) != 0)
            vector_push(&ordered->places, sorted[i]);
        numbers[sorted[i]->id] = (uint32_t)ordered->places.count - 1;
    }
    return numbers;
}

static int compare_contexts(const void *left, const void *right)
{
    const struct context *a = left, *b = right;
    const int orders[] = {
        text_compare(a->host, b->host), text_compare(a->file, b->file), COMPARE(a->event, b->event),
        COMPARE(a->pid, b->pid),        COMPARE(a->tid, b->tid),        text_compare(a->comm, b->comm),
        text_compare(a->span, b->span), COMPARE(a->state, b->state),    text_compare(a->waker, b->waker),
        COMPARE(a->cpu, b->cpu),
    };
    for (size_t i = 0; i < countof(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

static void number_contexts(struct ordered *ordered, const struct profile *profile)
{
    for (const struct profile_shard *shard = profile->shards; shard < profile->shards + profile->shard_count;
         shard++)
        for (size_t i = 0; i < table_count(&shard->contexts); i++)
            vector_push(&ordered->contexts, *profile_context(shard, i));
    vector_sort(&ordered->contexts, compare_contexts);
    size_t kept = 0;
    vector_each (context, &ordered->contexts)
        if (!kept || compare_contexts(&ordered->contexts.items[kept - 1], context) != 0)
            ordered->contexts.items[kept++] = *context;
    ordered->contexts.count = kept;
}

static void add_shard(struct ordered *ordered, const struct profile_shard *shard, const uint32_t *place_of,
                      const bool *events)
{
    AUTO_FREE uint32_t *context_of = memory_zeroed(table_count(&shard->contexts), sizeof *context_of);
    for (size_t i = 0; ordered->contexts.count && i < table_count(&shard->contexts); i++) {
        const struct context *found = bsearch(profile_context(shard, i), ordered->contexts.items,
                                              ordered->contexts.count, sizeof *found, compare_contexts);
        context_of[i] = (uint32_t)(found - ordered->contexts.items);
    }
    for (size_t index = 0; index < table_count(&shard->stacks); index++) {
        struct counted_stack stack = profile_stack(shard, index);
        if (!events[profile_context(shard, stack.context)->event])
            continue;
        size_t depth = MAX(stack.depth, 1), size = (1 + depth) * sizeof(uint32_t);
        uint32_t *places = arena_allocate(&ordered->arena, size);
        places[0] = places[1] = place_of[stack.leaf];
        for (size_t i = 0; i < stack.depth; i++)
            places[1 + i] = place_of[stack.frames[i]];
        vector_push(&ordered->stacks,
                    (struct ordered_stack){table_hash(places, size), stack.counts, places,
                                           context_of[stack.context], depth & INT32_MAX, stack.truncated});
    }
}

/* By hash, so that comparing seldom follows a pointer. */
static int compare_stacks(const void *left, const void *right)
{
    const struct ordered_stack *a = left, *b = right;
    if (a->context != b->context)
        return COMPARE(a->context, b->context);
    if (a->hash != b->hash)
        return COMPARE(a->hash, b->hash);
    if (a->depth != b->depth || a->truncated != b->truncated)
        return a->depth != b->depth ? a->depth - b->depth : a->truncated - b->truncated;
    return memcmp(a->places, b->places, (1 + (size_t)a->depth) * sizeof *a->places);
}

void ordered_open(struct ordered *ordered, const struct profile *profile, enum ordered_grain grain,
                  const bool *events)
{
    *ordered = (struct ordered){0};
    AUTO_FREE uint32_t *place_of =
        number_places(ordered, profile->model->frames, (struct placing){grain, profile->wants_sources});
    number_contexts(ordered, profile);
    for (unsigned i = 0; i < profile->shard_count; i++)
        add_shard(ordered, &profile->shards[i], place_of, events);
    vector_sort(&ordered->stacks, compare_stacks);
    size_t kept = 0;
    vector_each (stack, &ordered->stacks) {
        if (kept && compare_stacks(&ordered->stacks.items[kept - 1], stack) == 0)
            counts_add(&ordered->stacks.items[kept - 1].counts, stack->counts);
        else
            ordered->stacks.items[kept++] = *stack;
    }
    ordered->stacks.count = kept;
}

void ordered_close(struct ordered *ordered)
{
    vector_free(&ordered->places);
    vector_free(&ordered->contexts);
    vector_free(&ordered->stacks);
    arena_free(&ordered->arena);
}
