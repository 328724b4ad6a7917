#include "pipeline/stack_filter.h"

#include "base/text.h"
#include "pipeline/pattern.h"
#include "pipeline/relay.h"

#define MATCHES(kind) (1U << (kind))

/* Besides those, for a cache that cannot hold 0. */
#define MATCHES_KNOWN (1U << PATTERN_KINDS)

struct frame_verdict {
    unsigned matches;    /* of any of its calls; 0 until it has been judged */
    struct frame *shown; /* itself, what is left of it, or NULL if it is hidden */
};

struct stack_filter_worker {
    _Alignas(CACHE_LINE) VECTOR(struct frame_verdict) verdicts; /* by frame */
    struct map texts;                                           /* what each name matches, by its address */
    struct stack *stack;
    bool any_taken;
};

struct stack_filter {
    struct relay relay;
    const struct filter *options;
    VECTOR(regex_t) patterns[PATTERN_KINDS];
    struct stack_filter_worker *workers;

    pthread_mutex_t *lock; /* of these two */
    struct arena *arena;
    struct map remains; /* what is left of a frame, by its number */
};

static unsigned match_text(const struct stack_filter *filter, struct stack_filter_worker *own,
                           const char *text)
{
    if (!text)
        return 0;
    unsigned matches = (unsigned)(uintptr_t)map_get(&own->texts, (uintptr_t)text);
    if (matches)
        return matches;
    matches = MATCHES_KNOWN;
    for (unsigned kind = 0; kind < PATTERN_KINDS; kind++)
        vector_each (pattern, &filter->patterns[kind])
            if (regexec(pattern, text, 0, NULL, 0) == 0)
                matches |= MATCHES(kind);
    map_put(&own->texts, (uintptr_t)text, (void *)(uintptr_t)matches);
    return matches;
}

/* A frame with only some of its calls. The outermost of them becomes its function. */
static struct frame *remains_of(struct stack_filter *filter, struct frames *frames, struct frame *frame,
                                const struct source_place *places, uint32_t count)
{
    const struct symbol *own = frame_symbol(frame);
    uint64_t into = frame_into_symbol(frame);
    WITH_LOCK(filter->lock);
    struct frame *remains = map_get(&filter->remains, frame->id);
    if (remains)
        return remains;
    struct source_chain *source = arena_allocate(filter->arena, sizeof *source + count * sizeof *places);
    source->count = count;
    memcpy(source->places, places, count * sizeof *places);
    struct symbol *symbol = arena_allocate(filter->arena, sizeof *symbol);
    const char *inlined = source->places[count - 1].function;
    source->places[count - 1].function = NULL;
    *symbol = own && !inlined ? *own : (struct symbol){.name = inlined, .readable = true};
    struct frame_key key = frame->key;
    key.given = symbol;
    remains = frames_intern(frames, &key);
    frame_give_names(remains, symbol, into, source);
    map_put(&filter->remains, frame->id, remains);
    return remains;
}

/* As in pprof, a pattern is tried on each call's function and source file, and on the binary. */
static struct frame_verdict judge_frame(struct stack_filter *filter, struct worker *worker,
                                        struct frame *frame)
{
    struct stack_filter_worker *own = &filter->workers[worker->index];
    const struct source_chain *source = frame_source(frame);
    uint32_t count = source ? source->count : 1;
    unsigned of_object = match_text(filter, own, frame->key.object->identity.path);
    struct frame_verdict verdict = {of_object | MATCHES_KNOWN};
    AUTO_VECTOR VECTOR(struct source_place) kept = {0};
    uint32_t first = filter->options->without_inlines ? count - 1 : 0;
    for (uint32_t i = first; i < count; i++) {
        struct source_place place = source ? source->places[i] : (struct source_place){0};
        unsigned matches = of_object | match_text(filter, own, place.file) |
                           match_text(filter, own, place.function ? place.function : frame_name(frame));
        verdict.matches |= matches;
        if (!(matches & MATCHES(PATTERN_HIDE)))
            vector_push(&kept, place);
    }
    if (kept.count == count - first)
        verdict.shown = frame;
    else if (kept.count)
        verdict.shown =
            remains_of(filter, worker->pipeline->model->frames, frame, kept.items, (uint32_t)kept.count);
    return verdict;
}

static inline struct frame_verdict verdict_on(struct stack_filter *filter, struct worker *worker,
                                              const struct stack_frame *frame)
{
    struct stack_filter_worker *own = &filter->workers[worker->index];
    while (unlikely(frame->frame_id >= own->verdicts.count))
        vector_push(&own->verdicts, (struct frame_verdict){0});
    struct frame_verdict *verdict = &own->verdicts.items[frame->frame_id];
    if (unlikely(!verdict->matches))
        *verdict = judge_frame(filter, worker, frame->frame);
    return *verdict;
}

/* Text tells a wait by the first word of its fields, and folded stacks by their last frame. */
static enum wait_state state_of(const struct resolved_sample *resolved)
{
    if (resolved->record || resolved->wait.state)
        return resolved->wait.state;
    bool has_fields = resolved->trace && event_is_called(resolved->event, synthetic_name(SYNTHETIC_WAIT));
    const char *text = has_fields ? resolved->trace : frame_name(resolved->leaf.frame);
    if (!text || (!has_fields && *text++ != '['))
        return WAIT_RUNNING;
    for (enum wait_state state = WAIT_BLOCKED; state < WAIT_STATES; state++)
        if (text_starts_with(text, wait_state_name(state)))
            return state;
    return WAIT_RUNNING;
}

static unsigned match_stack(struct stack_filter *filter, struct worker *worker,
                            const struct resolved_sample *resolved)
{
    const struct stack *stack = resolved->stack;
    unsigned matches = verdict_on(filter, worker, &resolved->leaf).matches;
    for (size_t i = 0; i < stack->count; i++)
        matches |= verdict_on(filter, worker, &stack->frames[i]).matches;
    return matches;
}

static struct stack_frame shown_as(struct stack_frame frame, struct frame *shown)
{
    return (struct stack_frame){frame.address, shown, shown->id, frame.kind, frame.past_frame};
}

static bool has_symbol(struct frame *frame)
{
    const struct symbol *symbol = frame_symbol(frame);
    return symbol && !symbol->range_only;
}

/* Gives a sample the worker's own stack, whose frames are for the caller to fill in. It may have had it
 * already. */
static struct stack *rewrite_stack(struct stack_filter_worker *own, struct resolved_sample *resolved)
{
    memmove(own->stack, resolved->stack, offsetof(struct stack, frames));
    resolved->stack = own->stack;
    return own->stack;
}

/* Returns false if nothing is left. A hidden leaf gives way to its nearest caller. */
static bool hide_frames(struct stack_filter *filter, struct worker *worker, struct resolved_sample *resolved)
{
    const struct stack *whole = resolved->stack;
    struct stack *stack = rewrite_stack(&filter->workers[worker->index], resolved);
    stack->count = 0;
    size_t caller = SIZE_MAX;
    bool is_past_leaf = false;
    for (const struct stack_frame *frame = whole->frames; frame < whole->frames + whole->count; frame++) {
        struct frame *shown = verdict_on(filter, worker, frame).shown;
        is_past_leaf |= frame->frame == resolved->leaf.frame;
        if (shown && is_past_leaf && !(shown->key.flags & FRAME_INLINED))
            caller = MIN(caller, stack->count);
        if (shown)
            stack->frames[stack->count++] = shown_as(*frame, shown);
    }
    struct frame *leaf = verdict_on(filter, worker, &resolved->leaf).shown;
    if (leaf)
        resolved->leaf = shown_as(resolved->leaf, leaf);
    else if (stack->count)
        resolved->leaf = stack->frames[caller < stack->count ? caller : 0];
    return leaf || stack->count;
}

static void limit_stack(struct stack_filter_worker *own, struct stack_limit limit,
                        struct resolved_sample *resolved)
{
    const struct stack *whole = resolved->stack;
    bool from_root = limit.keeps_outermost && !event_copies_stacks(&resolved->event->attr);
    size_t count = 0;
    for (size_t calls = 0; calls < limit.frames && count < whole->count; count++)
        calls +=
            !(whole->frames[from_root ? whole->count - 1 - count : count].frame->key.flags & FRAME_INLINED);
    if (count == whole->count)
        return;
    const struct stack_frame *first = from_root ? whole->frames + whole->count - count : whole->frames;
    struct stack *stack = rewrite_stack(own, resolved);
    memmove(stack->frames, first, count * sizeof *first);
    stack->count = count;
    /* What was left out on purpose is not marked as missing. */
    if (!from_root)
        stack->extent = STACK_UNCHECKED;
}

static void hide_unresolved(struct stack_filter_worker *own, struct resolved_sample *resolved)
{
    const struct stack_frame *frames = resolved->stack->frames;
    struct stack *stack = rewrite_stack(own, resolved);
    size_t kept = 0;
    for (size_t i = 0; i < stack->count; i++)
        if (has_symbol(frames[i].frame))
            stack->frames[kept++] = frames[i];
    stack->count = kept;
}

/* Returns false if the sample is left out. Otherwise it may have changed it. */
static bool apply(struct stack_filter *filter, struct worker *worker, struct resolved_sample *resolved)
{
    const struct filter *options = filter->options;
    if (options->states && !(options->states & 1U << state_of(resolved)))
        return false;
    if (!filter_has_patterns(options))
        return true;
    unsigned matches = match_stack(filter, worker, resolved);
    bool is_in_focus = !options->patterns[PATTERN_FOCUS].count || (matches & MATCHES(PATTERN_FOCUS));
    if (!is_in_focus || (matches & MATCHES(PATTERN_IGNORE)))
        return false;
    return !(matches & MATCHES(PATTERN_HIDE)) || hide_frames(filter, worker, resolved);
}

/* As in perf, such a sample does not count towards the total either. */
static bool is_hidden_as_unresolved(const struct stack_filter *filter, const struct resolved_sample *resolved)
{
    return filter->options->hides_unresolved && !has_symbol(resolved->leaf.frame);
}

static void take_filtered_out(struct consumer *consumer, struct worker *worker,
                              const struct resolved_sample *resolved)
{
    const struct stack_filter *filter = container_of(consumer, struct stack_filter, relay.consumer);
    struct consumer *next = filter->relay.next;
    if (next->filtered_out && !resolved->event->synthetic && !is_hidden_as_unresolved(filter, resolved))
        next->filtered_out(next, worker, resolved);
}

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    struct stack_filter *filter = container_of(consumer, struct stack_filter, relay.consumer);
    struct stack_filter_worker *own = &filter->workers[worker->index];
    struct consumer *next = filter->relay.next;
    struct resolved_sample changed = *resolved;
    if (is_hidden_as_unresolved(filter, resolved) || !apply(filter, worker, &changed)) {
        take_filtered_out(consumer, worker, resolved);
        return;
    }
    if (filter->options->limit.is_set)
        limit_stack(own, filter->options->limit, &changed);
    if (filter->options->hides_unresolved)
        hide_unresolved(own, &changed);
    struct sample moved;
    if (changed.leaf.address != resolved->leaf.address) {
        moved = *resolved->sample;
        moved.ip = changed.leaf.address;
        changed.sample = &moved;
    }
    /* Text brings its stacks whether they are wanted or not. */
    if (!next->wants_stacks && resolved->record) {
        own->stack->count = 0;
        changed.stack = own->stack;
    }
    own->any_taken = true;
    next->sample(next, worker, &changed);
}

struct stack_filter *stack_filter_new(struct pipeline *pipeline, struct arena *arena, pthread_mutex_t *lock)
{
    const struct filter *options = pipeline->filter;
    if (!options || !(options->states || filter_has_patterns(options) || options->hides_unresolved ||
                      options->limit.is_set))
        return NULL;
    struct stack_filter *filter = memory_new(struct stack_filter);
    *filter = (struct stack_filter){relay_to(pipeline->consumer), options, .lock = lock, .arena = arena};
    filter->relay.consumer.sample = take_sample;
    filter->relay.consumer.filtered_out = take_filtered_out;
    filter->relay.consumer.wants_stacks |= filter_has_patterns(options);
    /* A pattern may match the source file of one address alone. */
    if (filter_has_patterns(options))
        filter->relay.consumer.granularity = GRANULARITY_ADDRESS;
    filter->workers = memory_aligned(pipeline->jobs, sizeof *filter->workers);
    for (unsigned i = 0; i < pipeline->jobs; i++)
        filter->workers[i] = (struct stack_filter_worker){.stack = memory_new(struct stack)};
    for (unsigned kind = 0; kind < PATTERN_KINDS; kind++) {
        vector_reserve(&filter->patterns[kind], options->patterns[kind].count);
        vector_each (pattern, &options->patterns[kind])
            if (!pattern_compile(&filter->patterns[kind].items[filter->patterns[kind].count++], *pattern,
                                 &(struct error){0}))
                memory_exhausted(0);
    }
    pipeline->consumer = &filter->relay.consumer;
    return filter;
}

void stack_filter_free(struct stack_filter *filter, struct pipeline *pipeline)
{
    if (!filter)
        return;
    pipeline->consumer = filter->relay.next;
    bool any_taken = false;
    for (struct stack_filter_worker *own = filter->workers; own < filter->workers + pipeline->jobs; own++) {
        any_taken |= own->any_taken;
        vector_free(&own->verdicts);
        map_free(&own->texts);
        free(own->stack);
    }
    pipeline->any_taken = any_taken;
    for (unsigned kind = 0; kind < PATTERN_KINDS; kind++) {
        vector_each (pattern, &filter->patterns[kind])
            regfree(pattern);
        vector_free(&filter->patterns[kind]);
    }
    map_free(&filter->remains);
    free(filter->workers);
    free(filter);
}
