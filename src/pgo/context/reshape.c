#include "pgo/context/reshape.h"

#include "base/text.h"

/* The node of another tree that has the innermost `depth` frames of this one's context. */
static struct node *counterpart(struct tree *tree, const struct node *node, uint64_t depth)
{
    if (depth <= 1 || !node->parent->parent)
        return tree_child(tree, &tree->root, 0, node->function);
    return tree_child(tree, counterpart(tree, node->parent, depth - 1), node->call, node->function);
}

static void trim_functions(struct tree *tree, uint64_t threshold)
{
    for (size_t i = tree->root.children.count; i--;)
        if (tree->root.children.items[i]->total < threshold)
            tree_detach(tree->root.children.items[i]);
}

void reshape_cold(struct tree *tree, const struct cold_rules *cfi)
{
    if (!tree->has_contexts) {
        trim_functions(tree, cfi->trim ? cfi->threshold : 0);
        return;
    }
    if (!cfi->merge && !cfi->trim)
        return;
    CLEANUP(tree_free) struct tree merged = {0};
    node_vector nodes = {0};
    tree_list(tree, &nodes);
    vector_each (each, &nodes) {
        struct node *node = *each;
        bool will_be_inlined = tree->is_preinlined && !cfi->merge && node->parent != &tree->root;
        if (!node->present || node->total >= cfi->threshold || will_be_inlined)
            continue;
        node->attributes = 0;
        if (cfi->merge)
            node_merge(counterpart(&merged, node, cfi->depth), node);
        node_clear(node);
    }
    tree_list(&merged, &nodes);
    vector_each (sum, &nodes) {
        struct node *node = counterpart(tree, *sum, UINT64_MAX);
        if ((*sum)->present && (node->present || !cfi->trim || (*sum)->total >= cfi->threshold))
            node_merge(node, *sum);
    }
    vector_free(&nodes);
}

/* Once a callee is inlined, the calls to it are gone from its caller's line. */
static void absorb(struct node *caller, const struct node *callee)
{
    caller->total = saturating_add(caller->total, callee->total);
    struct line *line = node_find_line(caller, callee->call);
    if (!line)
        return;
    for (size_t i = 0; i < line->targets.count; i++) {
        if (line->targets.items[i].function == callee->function) {
            uint64_t calls = MIN(line->targets.items[i].count, line->count);
            line->count -= calls;
            caller->total -= MIN(calls, caller->total);
            vector_remove(&line->targets, i);
            break;
        }
    }
    if (!line->count) {
        vector_free(&line->targets);
        vector_remove(&caller->lines, (size_t)(line - caller->lines.items));
    }
}

static void nest_children(struct tree *tree, struct node *node)
{
    size_t kept = 0;
    vector_each (child, &node->children) {
        nest_children(tree, *child);
        if ((*child)->present && node->present) {
            absorb(node, *child);
            node->children.items[kept++] = *child;
        } else if ((*child)->present) {
            tree_graft(&tree->root, 0, *child);
        }
    }
    node->children.count = kept;
}

void reshape_nest(struct tree *tree)
{
    struct node old_root = tree->root;
    tree->root = (struct node){0};
    nest_children(tree, &old_root);
    vector_free(&old_root.children);
    tree->has_contexts = false;
}

void reshape_drop_namesakes(struct tree *tree)
{
    node_vector nodes = {0};
    tree_list(tree, &nodes);
    vector_each (node, &nodes) {
        const char *name = (*node)->function->text;
        if (!text_starts_with(name, "__cxx_global_var_init") && !text_starts_with(name, "__tls_init"))
            continue;
        if (tree->has_contexts)
            node_clear(*node);
        else
            tree_detach(*node);
    }
    vector_free(&nodes);
}
