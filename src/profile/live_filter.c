#include "profile/live_filter.h"

#include "pipeline/pattern.h"

#define MATCHES(kind) (1U << (kind))

void live_filter_open(struct live_filter *filter)
{
    for (unsigned kind = 0; kind < PATTERN_KINDS; kind++) {
        vector_reserve(&filter->patterns[kind], filter->options.patterns[kind].count);
        vector_each (pattern, &filter->options.patterns[kind])
            if (!pattern_compile(&filter->patterns[kind].items[filter->patterns[kind].count++], *pattern,
                                 &(struct error){0}))
                memory_exhausted(0);
    }
}

void live_filter_close(struct live_filter *filter)
{
    for (unsigned kind = 0; kind < PATTERN_KINDS; kind++) {
        vector_each (pattern, &filter->patterns[kind])
            regfree(pattern);
        vector_free(&filter->patterns[kind]);
    }
}

static unsigned match_text(const struct live_filter *filter, const char *text)
{
    unsigned matches = 0;
    for (unsigned kind = 0; text && kind < PATTERN_KINDS; kind++)
        vector_each (pattern, &filter->patterns[kind])
            if (regexec(pattern, text, 0, NULL, 0) == 0)
                matches |= MATCHES(kind);
    return matches;
}

static bool takes_name(const string_vector *names, const char *name)
{
    return !names->count || (name && string_vector_has(names, name));
}

void live_filter_judge(const struct live_filter *filter, const struct function *function,
                       const char *object_path, const char *file, struct live_call *call)
{
    const struct filter *options = &filter->options;
    bool takes_object =
        takes_name(&options->objects, function->object) || takes_name(&options->objects, object_path);
    call->is_chosen = takes_object && takes_name(&options->symbols, function->name);
    call->matches = (uint8_t)(match_text(filter, function->name) | match_text(filter, object_path) |
                              match_text(filter, file));
}

static void limit_stack(struct stack_limit limit, live_call_vector *stack)
{
    size_t count = 0;
    for (size_t frames = 0; count < stack->count && frames < limit.frames; count++)
        frames += !stack->items[count].is_inlined;
    stack->count = count;
}

/* A hidden leaf gives way to its nearest caller. Returns false if nothing is left. */
static bool hide_calls(struct live_call *leaf, live_call_vector *stack)
{
    size_t kept = 0;
    vector_each (call, stack)
        if (!(call->matches & MATCHES(PATTERN_HIDE)))
            stack->items[kept++] = *call;
    stack->count = kept;
    if (!(leaf->matches & MATCHES(PATTERN_HIDE)))
        return true;
    vector_each (call, stack) {
        *leaf = *call;
        if (!call->is_inlined)
            break;
    }
    return kept;
}

bool live_filter_apply(const struct live_filter *filter, const char *comm, struct live_call *leaf,
                       live_call_vector *stack)
{
    const struct filter *options = &filter->options;
    if (!leaf->is_chosen || !takes_name(&options->comms, comm))
        return false;
    unsigned matches = leaf->matches;
    vector_each (call, stack)
        matches |= call->matches;
    bool is_in_focus = !options->patterns[PATTERN_FOCUS].count || (matches & MATCHES(PATTERN_FOCUS));
    if (!is_in_focus || (matches & MATCHES(PATTERN_IGNORE)) || !hide_calls(leaf, stack))
        return false;
    if (options->limit.is_set)
        limit_stack(options->limit, stack);
    return true;
}
