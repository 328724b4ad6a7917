#include "pgo/attribute.h"

#include "base/map.h"
#include "pgo/context/tail_calls.h"
#include "pgo/gcc.h"

struct builder {
    struct trie *trie;
    struct pgo_binary *binary;
    const struct probes *probes;
    const struct pgo_options *options;
    struct tail_calls *tails; /* may be NULL */

    /* For the context of calls in hand. */
    const struct context_counts *context;
    struct map nodes, filled; /* by scope */
    const struct func_range *prefix_range;
    u32_vector prefix, sites, positions;
};

static uint64_t product(uint64_t a, uint64_t b)
{
    uint64_t result;
    return __builtin_mul_overflow(a, b, &result) ? UINT64_MAX : result;
}

static void raise_line(const struct pgo_binary *binary, struct node *node, location at, uint64_t count)
{
    struct line *line = node_line(node, binary_base_location(binary, at));
    line->count = MAX(line->count, product(count, binary_duplication(binary, at)));
}

/* Adds to a line, and to its node's total. */
static struct line *add_to_line(struct node *node, location at, uint64_t count)
{
    struct line *line = node_line(node, at);
    line->count = saturating_add(line->count, count);
    node->total = saturating_add(node->total, count);
    return line;
}

/* Raises each line of each node to the number of calls that were made from it. */
static void count_calls(const node_vector *nodes)
{
    vector_each (node, nodes) {
        vector_each (line, &(*node)->lines) {
            uint64_t calls = 0;
            vector_each (target, &line->targets)
                calls = saturating_add(calls, target->count);
            line->count = MAX(line->count, calls);
        }
    }
}

/* Records that a node's function was called `count` times, where it was inlined into its parent. */
static void add_inlined_calls(const struct node *node, uint64_t count)
{
    node->parent->present = true;
    line_add_target(add_to_line(node->parent, node->call, count), node->function, count);
}

/* The line or probe of the call at a position. Its scope is NULL if it has none. */
static struct debug_loc call_site(const struct builder *builder, uint32_t position)
{
    if (!builder->binary->has_probes) {
        struct debug_loc loc = binary_debug_loc(builder->binary, position);
        return (struct debug_loc){loc.scope, binary_base_location(builder->binary, loc.at)};
    }
    const struct pseudo_probe *call = probes_call(builder->probes, position);
    return call ? (struct debug_loc){call->scope, location_of(location_line(call->at), 0)}
                : (struct debug_loc){0};
}

/* Returns a scope's node, and adds `weight` to the totals of the nodes that it was inlined into. */
static struct node *enter_scope(const struct builder *builder, const struct inline_scope *scope,
                                uint64_t weight)
{
    struct node *parent = &builder->trie->root;
    if (scope->caller && !binary_lacks_probe(builder->binary, scope->call)) {
        parent = enter_scope(builder, scope->caller, weight);
        parent->total = saturating_add(parent->total, weight);
    }
    struct node *node = trie_child(builder->trie, parent, binary_base_location(builder->binary, scope->call),
                                   scope->function);
    node->present = true;
    node->checksum = scope->checksum;
    return node;
}

/* Here a total counts bytes of code, as compilers' thresholds expect. */
static void add_flat_lines(const struct builder *builder, const struct pair_count *range)
{
    const struct code *code = &builder->binary->code;
    code_each (at, code, range->from, range->to) {
        struct debug_loc loc = binary_debug_loc(builder->binary, at);
        if (!loc.scope)
            continue;
        uint64_t bytes = product(range->count, code_size(code, at));
        struct node *node = enter_scope(builder, loc.scope, bytes);
        node->total = saturating_add(node->total, bytes);
        raise_line(builder->binary, node, loc.at, range->count);
    }
}

/*
 * gcc copies a test to the front of its loop, or into each path that leads to it, and marks none of those as
 * a copy. No branch is moved or run on a guess, so the test ran as often as all its branches together. With
 * the greatest alone, a loop's test would count no more than its body, and gcc would find that nothing enters
 * it.
 */
static void sum_tests(const struct builder *builder, const pair_vector *ranges)
{
    struct pgo_binary *binary = builder->binary;
    CLEANUP(table_free) struct table sums = TABLE_OF(uint64_t);
    vector_each (range, ranges) {
        code_each (at, &binary->code, range->from, range->to) {
            struct debug_loc loc = binary_debug_loc(binary, at);
            if (!loc.scope || code_kind(&binary->code, at) != INSTRUCTION_CONDITIONAL)
                continue;
            uint64_t *sum = table_intern(&sums, &loc, sizeof loc, NULL);
            *sum = saturating_add(*sum, range->count);
            raise_line(binary, enter_scope(builder, loc.scope, 0), loc.at, *sum);
        }
    }
}

static void add_flat_probes(const struct builder *builder, const struct pair_count *range)
{
    probes_each (probe, builder->probes, range->from, range->to) {
        struct node *node = enter_scope(builder, probe->scope, range->count);
        add_to_line(node, probe->at, range->count);
        if (location_line(probe->at) == PROBE_ENTRY_INDEX)
            node->head = saturating_add(node->head, range->count);
    }
}

static void build_flat(const struct builder *builder, struct context_counts *counts)
{
    struct pgo_binary *binary = builder->binary;
    ranges_cover_functions(binary, &counts->ranges);
    ranges_make_disjoint(&counts->ranges);
    vector_each (range, &counts->ranges)
        if (binary->has_probes)
            add_flat_probes(builder, range);
        else
            add_flat_lines(builder, range);
    if (binary->dialect == DIALECT_GCC && gcc_has_discriminators(binary->gcc_version))
        sum_tests(builder, &counts->ranges);
    vector_each (branch, &counts->branches) {
        const struct name *callee = binary_callee(binary, branch->to);
        if (!callee)
            continue;
        struct debug_loc site = call_site(builder, branch->from);
        if (site.scope) {
            struct line *line = node_line(enter_scope(builder, site.scope, 0), site.at);
            line->calls_indirectly |= code_is_indirect(&binary->code, branch->from);
            line_add_target(line, callee, branch->count);
        }
        if (!binary->has_probes) {
            struct node *node = enter_scope(builder, &(struct inline_scope){callee}, 0);
            node->head = saturating_add(node->head, branch->count);
        }
    }
    count_calls(&builder->trie->root.children);
}

static void add_context_ranges(struct pgo_binary *binary, struct node *node, pair_vector *ranges)
{
    ranges_make_disjoint(ranges);
    vector_each (range, ranges) {
        code_each (at, &binary->code, range->from, range->to) {
            struct debug_loc loc = binary_debug_loc(binary, at);
            if (loc.scope && range->count) {
                raise_line(binary, node, loc.at, range->count);
                node->total = saturating_add(node->total, range->count);
            }
        }
    }
}

static void add_context_of_sites(struct builder *builder, struct context_counts *context)
{
    struct pgo_binary *binary = builder->binary;
    struct node *node = trie_context(builder->trie, &binary->names, context->key, context->length);
    if (node->present) {
        node->attributes |= context->was_inlined ? ATTRIBUTE_WAS_INLINED : 0;
        add_context_ranges(binary, node, &context->ranges);
    }
    vector_each (branch, &context->branches) {
        const struct name *callee = binary_callee(binary, branch->to);
        if (!callee)
            continue;
        struct debug_loc loc = node->present ? binary_debug_loc(binary, branch->from) : (struct debug_loc){0};
        if (loc.scope)
            line_add_target(node_line(node, binary_base_location(binary, loc.at)), callee, branch->count);
        /* llvm-profgen files a head count under the call's whole discriminator, and so must we to agree. */
        struct node *called = trie_child(builder->trie, node, loc.at, callee);
        called->present = true;
        called->head = saturating_add(called->head, branch->count);
    }
}

/* No branch enters inlined code, so its first line says how often it was called. */
static void infer_calls(struct trie *trie)
{
    AUTO_VECTOR node_vector nodes = trie_list(trie);
    for (size_t i = nodes.count; i--;) {
        const struct node *node = nodes.items[i];
        if (node->present && !node->head && node->parent != &trie->root)
            add_inlined_calls(node, node->lines.count ? node_entries(node) : 1);
    }
    count_calls(&nodes);
}

/* Finds the sites of the calls that led to a position, with any tail calls between them. */
static void find_prefix(struct builder *builder, uint32_t position)
{
    const struct func_range *range = binary_func_range(builder->binary, position);
    if (range && range == builder->prefix_range)
        return;
    builder->prefix_range = range;
    u32_vector *positions = &builder->positions;
    positions->count = builder->prefix.count = 0;
    const uint32_t *calls = builder->context->key;
    for (size_t i = 0, length = builder->context->length; i < length; i++) {
        vector_push(positions, calls[i]);
        if (builder->tails)
            tail_calls_between(builder->tails, calls[i], i + 1 < length ? calls[i + 1] : position, positions);
    }
    vector_each (at, positions)
        context_push_call(builder->binary, &builder->prefix, call_site(builder, *at));
}

static struct node *node_of(struct builder *builder, const struct pseudo_probe *probe)
{
    const struct inline_scope *scope = probe->scope;
    struct node *node = map_get(&builder->nodes, (uintptr_t)scope);
    if (node)
        return node;
    find_prefix(builder, probe->position);
    u32_vector *sites = &builder->sites;
    sites->count = 0;
    vector_each (site, &builder->prefix)
        vector_push(sites, *site);
    context_push_leaf(builder->binary, sites, scope, builder->options);
    node = trie_context(builder->trie, &builder->binary->names, sites->items, sites->count);
    node->checksum = scope->checksum;
    node->attributes |= scope->caller ? ATTRIBUTE_WAS_INLINED : 0;
    map_put(&builder->nodes, (uintptr_t)scope, node);
    return node;
}

static void add_block(struct builder *builder, const struct pseudo_probe *probe, uint64_t count)
{
    struct node *node = node_of(builder, probe);
    add_to_line(node, probe->at, count);
    /* A probe that never ran counts 0. One that was optimised away is absent, and the compiler infers it. */
    if (!map_get(&builder->filled, (uintptr_t)probe->scope)) {
        map_put(&builder->filled, (uintptr_t)probe->scope, node);
        vector_each (at, &probe->scope->probes)
            node_line(node, *at);
    }
    if (location_line(probe->at) != PROBE_ENTRY_INDEX)
        return;
    node->head = saturating_add(node->head, count);
    if (probe->scope->caller && node->parent != &builder->trie->root) {
        node->parent->checksum = probe->scope->caller->checksum;
        add_inlined_calls(node, count);
    }
}

static void add_context_of_calls(struct builder *builder, const struct context_counts *context)
{
    builder->context = context;
    builder->prefix_range = NULL;
    vector_each (range, &context->ranges)
        probes_each (probe, builder->probes, range->from, range->to)
            if (!probe->is_call && range->count)
                add_block(builder, probe, range->count);
    vector_each (branch, &context->branches) {
        const struct pseudo_probe *call = probes_call(builder->probes, branch->from);
        if (!call)
            continue;
        struct node *node = node_of(builder, call);
        add_to_line(node, location_of(location_line(call->at), 0), branch->count);
        const struct name *callee = binary_callee(builder->binary, branch->to);
        if (callee)
            line_add_target(node_line(node, call->at), callee, branch->count);
    }
    map_free(&builder->nodes);
    map_free(&builder->filled);
}

void attribute_counts(struct trie *trie, struct pgo_binary *binary, const struct probes *probes,
                      struct pgo_counts *counts, const struct pgo_options *options)
{
    struct builder builder = {trie, binary, probes, options};
    if (!counts->has_contexts) {
        build_flat(&builder, counts_context(counts, NULL, 0));
    } else if (!binary->has_probes) {
        counts_each (context, counts)
            add_context_of_sites(&builder, context);
        infer_calls(trie);
    } else {
        builder.tails = options->infer_tail_calls ? tail_calls_new(binary, counts) : NULL;
        counts_each (context, counts)
            add_context_of_calls(&builder, context);
    }
    tail_calls_free(builder.tails);
    vector_free(&builder.prefix);
    vector_free(&builder.sites);
    vector_free(&builder.positions);
}
