#include "pgo/counts.h"

void counts_free(struct pgo_counts *counts)
{
    counts_each (context, counts) {
        vector_free(&context->ranges);
        vector_free(&context->branches);
    }
    table_free(&counts->contexts);
    vector_free(&counts->mispredicted);
    vector_free(&counts->addresses);
}

struct context_counts *counts_context(struct pgo_counts *counts, const uint32_t *key, size_t length)
{
    struct context_counts *context =
        table_intern(&counts->contexts, length ? (const void *)key : "", length * sizeof *key, NULL);
    context->key = table_key(&counts->contexts, context);
    context->length = length;
    return context;
}

static void fold_cycles(u32_vector *frames, size_t period)
{
    uint32_t *items = frames->items;
    size_t kept = 0, repeated = 0;
    for (size_t i = 0; i < frames->count; i++) {
        repeated = kept >= period && items[i] == items[kept - period] ? repeated + 1 : 0;
        items[kept++] = items[i];
        if (repeated == period) {
            kept -= period;
            repeated = 0;
        }
    }
    frames->count = kept;
}

/* A cycle of length p has p frames in a row that recur p later, and one of them is at a multiple of p. */
static bool may_have_cycle(const u32_vector *frames, size_t period)
{
    for (size_t i = period - 1; i + period < frames->count; i += period)
        if (frames->items[i] == frames->items[i + period])
            return true;
    return false;
}

void context_shorten(u32_vector *frames, const struct pgo_options *options)
{
    for (size_t period = 1; period <= MIN(frames->count / 2, (uint64_t)options->max_cycle); period++)
        if (may_have_cycle(frames, period))
            fold_cycles(frames, period);
    size_t excess = frames->count - MIN(frames->count, (uint64_t)options->max_depth);
    vector_drop_front(frames, excess);
}

static void push_callers(struct pgo_binary *binary, u32_vector *sites, const struct inline_scope *scope)
{
    if (scope->caller)
        context_push_call(binary, sites, (struct debug_loc){scope->caller, scope->call});
}

void context_push_call(struct pgo_binary *binary, u32_vector *sites, struct debug_loc call)
{
    if (!call.scope || binary_lacks_probe(binary, call.at)) {
        sites->count = 0;
        return;
    }
    push_callers(binary, sites, call.scope);
    struct pgo_site site = {call.scope->function, binary_base_location(binary, call.at)};
    vector_push(sites, names_site_number(&binary->names, site));
}

void context_push_leaf(struct pgo_binary *binary, u32_vector *sites, const struct inline_scope *scope,
                       const struct pgo_options *options)
{
    push_callers(binary, sites, scope);
    context_shorten(sites, options);
    vector_push(sites, names_site_number(&binary->names, (struct pgo_site){scope->function}));
}

/* Turns a tally's stacks into contexts. */
struct expansion {
    struct pgo_counts *counts;
    struct pgo_binary *binary;
    const struct tally *tally;
    const struct pgo_options *options;
    bool as_sites, as_calls;
    struct map known; /* contexts, by stack and scope */
    u32_vector calls, key;
};

/* A compiler cannot inline through foreign code, so a context starts after it. */
static void push_stack(struct expansion *expansion, uint32_t stack)
{
    const struct context_stack *stacks = expansion->tally->stacks.items;
    u32_vector *calls = &expansion->calls, *key = &expansion->key;
    for (; stacks[stack].call != CODE_OUTSIDE; stack = stacks[stack].below)
        vector_push(calls, stacks[stack].call);
    for (key->count = 0; calls->count; calls->count--) {
        if (expansion->as_sites)
            context_push_call(expansion->binary, key,
                              binary_debug_loc(expansion->binary, *vector_last(calls)));
        else
            vector_push(key, *vector_last(calls));
    }
}

/* `scope` is that of the code that ran, for contexts of sites. */
static struct context_counts *find_context(struct expansion *expansion, uint32_t stack,
                                           const struct inline_scope *scope)
{
    if (!scope && !expansion->as_calls)
        return counts_context(expansion->counts, NULL, 0);
    uint64_t both = (uint64_t)stack << 32 | (scope ? table_index(scope) : 0);
    struct context_counts *context = map_get(&expansion->known, both);
    if (context)
        return context;
    u32_vector *key = &expansion->key;
    push_stack(expansion, stack);
    if (scope)
        context_push_leaf(expansion->binary, key, scope, expansion->options);
    else
        context_shorten(key, expansion->options);
    context = counts_context(expansion->counts, key->items, key->count);
    context->was_inlined |= scope && scope->caller;
    map_put(&expansion->known, both, context);
    return context;
}

static const struct inline_scope *scope_at(const struct expansion *expansion, uint32_t position)
{
    return expansion->as_sites ? binary_debug_loc(expansion->binary, position).scope : NULL;
}

static bool has_same_caller(const struct inline_scope *a, const struct inline_scope *b)
{
    return a && b && a->caller == b->caller && a->call == b->call;
}

/* A range that runs into or out of inlined code is in another context there. */
static void add_range(struct expansion *expansion, const struct tally_counter *range)
{
    const struct code *code = &expansion->binary->code;
    for (uint32_t first = range->from, last; first <= range->to; first = code_next(code, last)) {
        const struct inline_scope *scope = scope_at(expansion, first);
        last = expansion->as_sites ? first : range->to;
        while (last < range->to && has_same_caller(scope, scope_at(expansion, code_next(code, last))))
            last = code_next(code, last);
        pair_vector *ranges = &find_context(expansion, range->stack, scope)->ranges;
        vector_push(ranges, (struct pair_count){first, last, range->count});
    }
}

static void add_counter(struct expansion *expansion, const struct tally_counter *counter)
{
    struct pgo_counts *counts = expansion->counts;
    struct pair_count pair = {counter->from, counter->to, counter->count};
    if (counter->kind == COUNTER_RANGE) {
        add_range(expansion, counter);
    } else if (counter->kind == COUNTER_BRANCH) {
        pair_vector *branches =
            &find_context(expansion, counter->stack, scope_at(expansion, pair.from))->branches;
        vector_push(branches, pair);
    } else if (counter->kind == COUNTER_MISPREDICTED) {
        vector_push(&counts->mispredicted, pair);
    } else if (counter->kind == COUNTER_ADDRESS) {
        vector_push(&counts->addresses, pair);
    }
}

void counts_add_tally(struct pgo_counts *counts, struct pgo_binary *binary, const struct tally *tally,
                      const struct pgo_options *options)
{
    struct expansion expansion = {counts, binary, tally, options};
    expansion.as_sites = counts->has_contexts && !binary->has_probes;
    expansion.as_calls = counts->has_contexts && binary->has_probes;
    for (size_t i = 0; i < tally->slot_count; i++) {
        const struct tally_counter *counter = &tally->slots[i];
        if (!counts->has_contexts || counter->stack != TALLY_NO_STACK)
            add_counter(&expansion, counter);
    }
    map_free(&expansion.known);
    vector_free(&expansion.calls);
    vector_free(&expansion.key);
}

static int compare_pairs(const void *left, const void *right)
{
    const struct pair_count *a = left, *b = right;
    return a->from != b->from ? COMPARE(a->from, b->from) : COMPARE(a->to, b->to);
}

void pairs_coalesce(pair_vector *pairs)
{
    vector_sort(pairs, compare_pairs);
    size_t kept = 0;
    vector_each (pair, pairs) {
        if (kept && compare_pairs(pair, &pairs->items[kept - 1]) == 0)
            pairs->items[kept - 1].count = saturating_add(pairs->items[kept - 1].count, pair->count);
        else
            pairs->items[kept++] = *pair;
    }
    pairs->count = kept;
}

size_t pairs_first_from(const pair_vector *pairs, uint32_t position)
{
    size_t count;
    vector_count_up_to(count, pairs, from, position - 1);
    return count;
}

void counts_coalesce(struct pgo_counts *counts)
{
    counts_each (context, counts) {
        pairs_coalesce(&context->ranges);
        pairs_coalesce(&context->branches);
    }
    pairs_coalesce(&counts->mispredicted);
    pairs_coalesce(&counts->addresses);
}

void ranges_make_disjoint(pair_vector *ranges)
{
    enum {
        ENDS,
        STARTS
    };
    AUTO_VECTOR pair_vector changes = {0};
    vector_each (range, ranges) {
        vector_push(&changes, (struct pair_count){range->from, STARTS, range->count});
        vector_push(&changes, (struct pair_count){range->to + 1, ENDS, range->count});
    }
    vector_sort(&changes, compare_pairs);
    ranges->count = 0;
    uint64_t count = 0;
    size_t depth = 0;
    vector_each (change, &changes) {
        if (depth && change[-1].from < change->from)
            vector_push(ranges, (struct pair_count){change[-1].from, change->from - 1, count});
        count += change->to == STARTS ? change->count : -change->count;
        depth += change->to == STARTS ? 1 : -1;
    }
}

void ranges_cover_functions(const struct pgo_binary *binary, pair_vector *ranges)
{
    const struct binary_function *previous = NULL;
    for (size_t i = 0, count = ranges->count; i < count; i++) {
        const struct func_range *func = binary_func_range(binary, ranges->items[i].from);
        if (!func || func->function == previous)
            continue;
        previous = func->function;
        vector_each (extent, &previous->extents)
            vector_push(ranges, (struct pair_count){extent->start, extent->end - 1});
    }
}

pair_vector counts_find_onward(const struct code *code, const struct context_counts *counts)
{
    pair_vector steps = {0};
    vector_each (range, &counts->ranges)
        if (range->from < range->to)
            vector_push(&steps, (struct pair_count){range->from, range->to - 1, range->count});
    vector_each (branch, &counts->branches) {
        uint32_t call = code_call_before(code, branch->to);
        if (call != CODE_OUTSIDE &&
            (branch->from == CODE_OUTSIDE || code_kind(code, branch->from) == INSTRUCTION_RETURN))
            vector_push(&steps, (struct pair_count){call, call, branch->count});
    }
    ranges_make_disjoint(&steps);
    return steps;
}

static void mark_sampled(const struct pgo_binary *binary, uint32_t position)
{
    const struct func_range *func = binary_func_range(binary, position);
    if (func)
        func->function->sampled = true;
}

void counts_mark_sampled(const struct pgo_counts *counts, struct pgo_binary *binary)
{
    counts_each (context, counts) {
        for (size_t i = 0; binary->has_probes && i < context->length; i++)
            mark_sampled(binary, context->key[i]);
        vector_each (range, &context->ranges)
            mark_sampled(binary, range->from);
        vector_each (branch, &context->branches) {
            mark_sampled(binary, branch->to == CODE_OUTSIDE ? CODE_OUTSIDE : branch->from);
            mark_sampled(binary, branch->to);
        }
    }
}
