#include "pgo/by_probes.h"

#include "base/map.h"
#include "pgo/by_lines.h"
#include "pgo/context/tail_calls.h"

static location without_discriminator(location at)
{
    return location_of(location_line(at), 0);
}

/* A call that lost its probe has index 0, and what was inlined there stands alone. */
static const struct probe_scope *known_caller(const struct probe_scope *scope)
{
    return scope->call ? scope->caller : NULL;
}

static struct node *enter_scope(struct tree *tree, const struct probe_scope *scope, uint64_t weight)
{
    struct node *parent = known_caller(scope) ? enter_scope(tree, scope->caller, weight) : &tree->root;
    struct node *node = tree_child(tree, parent, location_of(scope->call, 0), scope->function);
    node->present = true;
    node->checksum = scope->checksum;
    node->total = saturating_add(node->total, weight);
    return node;
}

static struct line *add_to_line(struct node *node, location at, uint64_t count)
{
    struct line *line = node_line(node, at);
    line->count = saturating_add(line->count, count);
    return line;
}

static void build_flat(struct tree *tree, struct subject *subject, const struct probes *probes,
                       struct context_counts *counts)
{
    pair_vector ranges = {0};
    ranges_cover_functions(subject, &counts->ranges);
    ranges_make_disjoint(&counts->ranges, &ranges);
    vector_each (range, &ranges) {
        probes_each (probe, probes, range->from, range->to) {
            struct node *node = enter_scope(tree, probe->scope, range->count);
            add_to_line(node, probe->at, range->count);
            if (location_line(probe->at) == PROBE_ENTRY_INDEX)
                node->head = saturating_add(node->head, range->count);
        }
    }
    vector_free(&ranges);
    vector_each (branch, &counts->branches) {
        const struct name *callee = subject_callee(subject, branch->to);
        const struct probe *call = callee ? probes_call(probes, branch->from) : NULL;
        if (call)
            line_add_target(node_line(enter_scope(tree, call->scope, 0), without_discriminator(call->at)),
                            callee, branch->count);
    }
    vector_each (function, &tree->root.children)
        by_lines_count_calls(*function);
}

struct builder {
    struct tree *tree;
    struct subject *subject;
    const struct probes *probes;
    const struct context_limits *limits;
    struct tail_calls *tails; /* may be NULL */

    /* For the context in hand. */
    const uint32_t *calls;
    size_t call_count;
    struct map nodes, filled; /* by scope */
    const struct part *prefix_part;
    u32_vector prefix, sites, positions;
};

static void push_sites(struct builder *builder, u32_vector *sites, const struct probe_scope *scope,
                       uint32_t index)
{
    if (scope->caller)
        push_sites(builder, sites, scope->caller, scope->call);
    if (index)
        vector_push(sites, names_site_number(&builder->subject->names,
                                             (struct pgo_site){scope->function, location_of(index, 0)}));
    else
        sites->count = 0;
}

/*
 * The sites of the calls that led to a position. A call without a probe, as after merging, ends the context.
 */
static void find_prefix(struct builder *builder, uint32_t position)
{
    const struct part *part = subject_part(builder->subject, position);
    if (part && part == builder->prefix_part)
        return;
    builder->prefix_part = part;
    u32_vector *positions = &builder->positions;
    positions->count = builder->prefix.count = 0;
    for (size_t i = 0; i < builder->call_count; i++) {
        vector_push(positions, builder->calls[i]);
        if (builder->tails)
            tail_calls_between(builder->tails, builder->calls[i],
                               i + 1 < builder->call_count ? builder->calls[i + 1] : position, positions);
    }
    vector_each (at, positions) {
        const struct probe *call = probes_call(builder->probes, *at);
        if (call)
            push_sites(builder, &builder->prefix, call->scope, location_line(call->at));
        else
            builder->prefix.count = 0;
    }
}

static struct node *node_of(struct builder *builder, const struct probe *probe)
{
    const struct probe_scope *scope = probe->scope;
    struct node *node = map_get(&builder->nodes, (uintptr_t)scope);
    if (node)
        return node;
    find_prefix(builder, probe->position);
    u32_vector *sites = &builder->sites;
    sites->count = 0;
    vector_each (site, &builder->prefix)
        vector_push(sites, *site);
    if (scope->caller)
        push_sites(builder, sites, scope->caller, scope->call);
    context_shorten(sites, builder->limits);
    vector_push(sites, names_site_number(&builder->subject->names, (struct pgo_site){scope->function}));
    node = tree_context(builder->tree, &builder->subject->names, sites->items, sites->count);
    node->checksum = scope->checksum;
    node->attributes |= scope->caller ? ATTRIBUTE_WAS_INLINED : 0;
    map_put(&builder->nodes, (uintptr_t)scope, node);
    return node;
}

static void add_block(struct builder *builder, const struct probe *probe, uint64_t count)
{
    struct node *node = node_of(builder, probe), *caller = node->parent;
    add_to_line(node, probe->at, count);
    node->total = saturating_add(node->total, count);
    /* A probe that never ran counts 0. One that was optimised away is absent, and the compiler infers it. */
    if (!map_get(&builder->filled, (uintptr_t)probe->scope)) {
        map_put(&builder->filled, (uintptr_t)probe->scope, node);
        vector_each (at, &probe->scope->locations)
            node_line(node, *at);
    }
    if (location_line(probe->at) != PROBE_ENTRY_INDEX)
        return;
    node->head = saturating_add(node->head, count);
    if (!probe->scope->caller || caller == &builder->tree->root)
        return;
    caller->present = true;
    caller->checksum = probe->scope->caller->checksum;
    caller->total = saturating_add(caller->total, count);
    line_add_target(add_to_line(caller, node->call, count), node->function, count);
}

static void add_context(struct builder *builder, const struct context_counts *context)
{
    vector_each (range, &context->ranges)
        probes_each (probe, builder->probes, range->from, range->to)
            if (!probe->is_call && range->count)
                add_block(builder, probe, range->count);
    vector_each (branch, &context->branches) {
        const struct probe *call = probes_call(builder->probes, branch->from);
        if (!call)
            continue;
        struct node *node = node_of(builder, call);
        add_to_line(node, without_discriminator(call->at), branch->count);
        node->total = saturating_add(node->total, branch->count);
        const struct name *callee = subject_callee(builder->subject, branch->to);
        if (callee)
            line_add_target(node_line(node, call->at), callee, branch->count);
    }
    map_free(&builder->nodes);
    map_free(&builder->filled);
    builder->prefix_part = NULL;
}

void by_probes_build(struct tree *tree, struct subject *subject, const struct probes *probes,
                     struct pgo_counts *counts, const struct context_limits *limits, bool infer_tail_calls)
{
    if (counts->kind == CONTEXTS_NONE) {
        build_flat(tree, subject, probes, counts_context(counts, NULL, 0));
        return;
    }
    struct tail_calls tails;
    tail_calls_open(&tails, subject, counts);
    struct builder builder = {tree, subject, probes, limits, infer_tail_calls ? &tails : NULL};
    counts_each (context, counts) {
        builder.calls = counts_key(counts, context, &builder.call_count);
        add_context(&builder, context);
    }
    tail_calls_close(&tails);
    vector_free(&builder.prefix);
    vector_free(&builder.sites);
    vector_free(&builder.positions);
}
