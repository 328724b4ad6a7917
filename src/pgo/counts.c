#include "pgo/counts.h"

void counts_open(struct pgo_counts *counts, enum context_kind kind)
{
    *counts = (struct pgo_counts){kind, TABLE_OF(struct context_counts)};
}

void counts_close(struct pgo_counts *counts)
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
    return table_intern(&counts->contexts, length ? (const void *)key : "", length * sizeof *key, NULL);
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

/* The first period from `least` up that a cycle might have, or else more than half the length. */
static size_t next_period(const u32_vector *frames, size_t least)
{
    /* A cycle of length p has p frames in a row that recur p later, and one of them is at a multiple of p. */
    for (; 2 * least <= frames->count; least++)
        for (size_t i = least - 1; i + least < frames->count; i += least)
            if (frames->items[i] == frames->items[i + least])
                return least;
    return least;
}

void context_shorten(u32_vector *frames, const struct context_limits *limits)
{
    for (size_t period = 1; period = next_period(frames, period),
                2 * period <= frames->count && period <= (uint64_t)limits->longest_cycle;
         period++)
        fold_cycles(frames, period);
    size_t excess = frames->count > (uint64_t)limits->deepest ? frames->count - (size_t)limits->deepest : 0;
    vector_drop_front(frames, excess);
}

/* Turns one worker's stacks into contexts. */
struct expansion {
    struct pgo_counts *counts;
    struct subject *subject;
    const struct tally *tally;
    const struct context_limits *limits;
    struct map known; /* contexts, by stack and scope */
    u32_vector key;
};

static void push_sites(struct subject *subject, u32_vector *key, const struct inline_scope *scope,
                       location at)
{
    if (!scope)
        return;
    push_sites(subject, key, scope->caller, scope->call);
    struct pgo_site site = {scope->function, subject_base_location(subject, at)};
    vector_push(key, names_site_number(&subject->names, site));
}

/*
 * A compiler cannot inline through foreign code, or code that it has no lines for, so a context stops there.
 */
static void push_calls(struct expansion *expansion, uint32_t stack)
{
    struct subject *subject = expansion->subject;
    bool as_sites = expansion->counts->kind == CONTEXTS_OF_SITES;
    u32_vector calls = {0};
    for (const struct context_stack *top = &expansion->tally->stacks.items[stack];
         top->call != CODE_OUTSIDE && (!as_sites || subject_spot(subject, top->call).scope);
         top = &expansion->tally->stacks.items[top->below])
        vector_push(&calls, top->call);
    for (size_t i = calls.count; i--;) {
        if (as_sites) {
            struct spot spot = subject_spot(subject, calls.items[i]);
            push_sites(subject, &expansion->key, spot.scope, spot.at);
        } else {
            vector_push(&expansion->key, calls.items[i]);
        }
    }
    vector_free(&calls);
}

/* `scope` is that of the code that ran, for contexts of sites. */
static struct context_counts *find_context(struct expansion *expansion, uint32_t stack,
                                           const struct inline_scope *scope)
{
    struct subject *subject = expansion->subject;
    if (!scope && expansion->counts->kind != CONTEXTS_OF_CALLS)
        return counts_context(expansion->counts, NULL, 0);
    uint64_t both = (uint64_t)stack << 32 | (scope ? table_index(scope) : 0);
    struct context_counts *context = map_get(&expansion->known, both);
    if (context)
        return context;
    u32_vector *key = &expansion->key;
    key->count = 0;
    push_calls(expansion, stack);
    if (scope)
        push_sites(subject, key, scope->caller, scope->call);
    context_shorten(key, expansion->limits);
    if (scope)
        vector_push(key, names_site_number(&subject->names, (struct pgo_site){scope->function}));
    context = counts_context(expansion->counts, key->items, key->count);
    context->was_inlined |= scope && scope->caller;
    map_put(&expansion->known, both, context);
    return context;
}

static const struct inline_scope *scope_at(const struct expansion *expansion, uint32_t position)
{
    return expansion->counts->kind == CONTEXTS_OF_SITES ? subject_spot(expansion->subject, position).scope
                                                        : NULL;
}

static bool has_same_caller(const struct inline_scope *a, const struct inline_scope *b)
{
    return a && b && a->caller == b->caller && a->call == b->call;
}

/* A range that runs into or out of inlined code is in another context there. */
static void add_range(struct expansion *expansion, const struct tally_counter *range)
{
    const struct code *code = &expansion->subject->code;
    bool as_sites = expansion->counts->kind == CONTEXTS_OF_SITES;
    for (uint32_t first = range->from, last; first <= range->to; first = code_next(code, last)) {
        const struct inline_scope *scope = scope_at(expansion, first);
        last = as_sites ? first : range->to;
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

void counts_add(struct pgo_counts *counts, struct subject *subject, const struct tally *tally,
                const struct context_limits *limits)
{
    struct expansion expansion = {counts, subject, tally, limits};
    counters_each (counter, &tally->stacked)
        add_counter(&expansion, counter);
    if (counts->kind == CONTEXTS_NONE)
        counters_each (counter, &tally->flat)
            add_counter(&expansion, counter);
    map_free(&expansion.known);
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

void counts_coalesce(struct pgo_counts *counts)
{
    counts_each (context, counts) {
        pairs_coalesce(&context->ranges);
        pairs_coalesce(&context->branches);
    }
    pairs_coalesce(&counts->mispredicted);
    pairs_coalesce(&counts->addresses);
}

void ranges_make_disjoint(const pair_vector *ranges, pair_vector *out)
{
    enum {
        ENDS,
        STARTS
    };
    pair_vector changes = {0};
    vector_each (range, ranges) {
        vector_push(&changes, (struct pair_count){range->from, STARTS, range->count});
        vector_push(&changes, (struct pair_count){range->to + 1, ENDS, range->count});
    }
    vector_sort(&changes, compare_pairs);
    out->count = 0;
    uint64_t count = 0;
    size_t depth = 0;
    vector_each (change, &changes) {
        if (depth && change[-1].from < change->from)
            vector_push(out, (struct pair_count){change[-1].from, change->from - 1, count});
        count += change->to == STARTS ? change->count : -change->count;
        depth += change->to == STARTS ? 1 : -1;
    }
    vector_free(&changes);
}

void ranges_cover_functions(const struct subject *subject, pair_vector *ranges)
{
    const struct subject_function *previous = NULL;
    for (size_t i = 0, count = ranges->count; i < count; i++) {
        const struct part *part = subject_part(subject, ranges->items[i].from);
        if (!part || part->function == previous)
            continue;
        previous = part->function;
        vector_each (extent, &previous->extents)
            vector_push(ranges, (struct pair_count){extent->start, extent->end - 1});
    }
}
