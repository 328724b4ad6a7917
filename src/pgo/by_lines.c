#include "pgo/by_lines.h"

static uint64_t product(uint64_t a, uint64_t b)
{
    uint64_t result;
    return __builtin_mul_overflow(a, b, &result) ? UINT64_MAX : result;
}

static void raise_line(const struct subject *subject, struct node *node, location at, uint64_t count)
{
    struct line *line = node_line(node, subject_base_location(subject, at));
    line->count = MAX(line->count, product(count, subject_duplication(subject, at)));
}

void by_lines_count_calls(struct node *node)
{
    vector_each (line, &node->lines) {
        uint64_t calls = 0;
        vector_each (target, &line->targets)
            calls = saturating_add(calls, target->count);
        line->count = MAX(line->count, calls);
    }
}

/* Returns a scope's node, and adds `weight` to its total and to those that it was inlined into. */
static struct node *enter_scope(struct tree *tree, const struct subject *subject,
                                const struct inline_scope *scope, uint64_t weight)
{
    struct node *parent = scope->caller ? enter_scope(tree, subject, scope->caller, weight) : &tree->root;
    struct node *node =
        tree_child(tree, parent, subject_base_location(subject, scope->call), scope->function);
    node->present = true;
    node->total = saturating_add(node->total, weight);
    return node;
}

/* Here a total counts bytes of code, as compilers' thresholds expect. */
static void build_flat(struct tree *tree, struct subject *subject, struct context_counts *counts)
{
    const struct code *code = &subject->code;
    pair_vector ranges = {0};
    ranges_cover_functions(subject, &counts->ranges);
    ranges_make_disjoint(&counts->ranges, &ranges);
    vector_each (range, &ranges) {
        code_each (at, code, range->from, range->to) {
            struct spot spot = subject_spot(subject, at);
            if (spot.scope)
                raise_line(subject,
                           enter_scope(tree, subject, spot.scope, product(range->count, code_size(code, at))),
                           spot.at, range->count);
        }
    }
    vector_free(&ranges);

    vector_each (branch, &counts->branches) {
        const struct name *callee = subject_callee(subject, branch->to);
        if (!callee)
            continue;
        struct spot spot = subject_spot(subject, branch->from);
        if (spot.scope)
            line_add_target(
                node_line(enter_scope(tree, subject, spot.scope, 0), subject_base_location(subject, spot.at)),
                callee, branch->count);
        struct node *node = enter_scope(tree, subject, &(struct inline_scope){callee}, 0);
        node->head = saturating_add(node->head, branch->count);
    }
    vector_each (function, &tree->root.children)
        by_lines_count_calls(*function);
}

static void add_context_ranges(struct subject *subject, struct node *node, const pair_vector *ranges)
{
    vector_each (range, ranges) {
        code_each (at, &subject->code, range->from, range->to) {
            struct spot spot = subject_spot(subject, at);
            if (spot.scope && range->count) {
                raise_line(subject, node, spot.at, range->count);
                node->total = saturating_add(node->total, range->count);
            }
        }
    }
}

static void add_context_calls(struct tree *tree, struct subject *subject, struct node *node,
                              const pair_vector *branches)
{
    vector_each (branch, branches) {
        const struct name *callee = subject_callee(subject, branch->to);
        if (!callee)
            continue;
        struct spot spot = node->present ? subject_spot(subject, branch->from) : (struct spot){0};
        if (spot.scope)
            line_add_target(node_line(node, subject_base_location(subject, spot.at)), callee, branch->count);
        /* llvm-profgen files a head count under the call's whole discriminator, and so must we to agree. */
        struct node *called = tree_child(tree, node, spot.at, callee);
        called->present = true;
        called->head = saturating_add(called->head, branch->count);
    }
}

/* No branch enters inlined code, so its first line says how often it was called. */
static void infer_calls(struct tree *tree)
{
    node_vector nodes = {0};
    tree_list(tree, &nodes);
    for (size_t i = nodes.count; i--;) {
        const struct node *node = nodes.items[i];
        struct node *caller = node->parent;
        if (!node->present || node->head || caller == &tree->root)
            continue;
        uint64_t calls = node->lines.count ? node_entries(node) : 1;
        struct line *line = node_line(caller, node->call);
        line_add_target(line, node->function, calls);
        line->count = saturating_add(line->count, calls);
        caller->total = saturating_add(caller->total, calls);
        caller->present = true;
    }
    vector_each (node, &nodes)
        by_lines_count_calls(*node);
    vector_free(&nodes);
}

void by_lines_build(struct tree *tree, struct subject *subject, struct pgo_counts *counts)
{
    if (counts->kind == CONTEXTS_NONE) {
        build_flat(tree, subject, counts_context(counts, NULL, 0));
        return;
    }
    pair_vector ranges = {0};
    counts_each (context, counts) {
        size_t length;
        const uint32_t *key = counts_key(counts, context, &length);
        struct node *node = tree_context(tree, &subject->names, key, length);
        if (node->present) {
            node->attributes |= context->was_inlined ? ATTRIBUTE_WAS_INLINED : 0;
            ranges_make_disjoint(&context->ranges, &ranges);
            add_context_ranges(subject, node, &ranges);
        }
        add_context_calls(tree, subject, node, &context->branches);
    }
    vector_free(&ranges);
    infer_calls(tree);
}
