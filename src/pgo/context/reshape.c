#include "pgo/context/reshape.h"

#include "base/text.h"
#include "pgo/context/preinliner.h"
#include "pgo/format/summary.h"

/* The node of another trie that has the innermost `depth` frames of this one's context. */
static struct node *counterpart(struct trie *trie, const struct node *node, uint64_t depth)
{
    if (depth <= 1 || !node->parent->parent)
        return trie_child(trie, &trie->root, 0, node->function);
    return trie_child(trie, counterpart(trie, node->parent, depth - 1), node->call, node->function);
}

static void trim_functions(struct trie *trie, uint64_t threshold)
{
    for (size_t i = trie->root.children.count; i--;)
        if (trie->root.children.items[i]->total < threshold)
            trie_detach(trie->root.children.items[i]);
}

static void merge_and_trim_contexts(struct trie *trie, uint64_t threshold, const struct pgo_options *options)
{
    CLEANUP(trie_free) struct trie merged = {0};
    AUTO_VECTOR node_vector nodes = trie_list(trie);
    vector_each (each, &nodes) {
        struct node *node = *each;
        bool will_be_inlined = trie->is_preinlined && !options->merge_cold && node->parent != &trie->root;
        if (!node->present || node->total >= threshold || will_be_inlined)
            continue;
        node->attributes = 0;
        if (options->merge_cold)
            node_merge(counterpart(&merged, node, options->cold_depth), node);
        node_clear(node);
    }
    AUTO_VECTOR node_vector sums = trie_list(&merged);
    vector_each (sum, &sums) {
        struct node *node = counterpart(trie, *sum, UINT64_MAX);
        if ((*sum)->present && (node->present || !options->trim_cold || (*sum)->total >= threshold))
            node_merge(node, *sum);
    }
}

/* Once a callee is inlined, the calls to it are gone from its caller's line. */
static void absorb(struct node *caller, const struct node *callee)
{
    caller->total = saturating_add(caller->total, callee->total);
    struct line *line = node_find_line(caller, callee->call);
    const struct call_target *target = line_find_target(line, callee->function);
    if (target) {
        uint64_t calls = MIN(target->count, line->count);
        line->count -= calls;
        caller->total -= MIN(calls, caller->total);
        vector_remove(&line->targets, (size_t)(target - line->targets.items));
    }
    if (line && !line->count) {
        vector_free(&line->targets);
        vector_remove(&caller->lines, (size_t)(line - caller->lines.items));
    }
}

static void nest_children(struct trie *trie, struct node *node)
{
    size_t kept = 0;
    vector_each (child, &node->children) {
        nest_children(trie, *child);
        if ((*child)->present && node->present) {
            absorb(node, *child);
            node->children.items[kept++] = *child;
        } else if ((*child)->present) {
            trie_graft(&trie->root, 0, *child);
        }
    }
    node->children.count = kept;
}

/* Turns contexts into inlined callees. One whose caller has no counts joins its function's own profile. */
static void nest(struct trie *trie)
{
    struct node old_root = trie->root;
    trie->root = (struct node){0};
    nest_children(trie, &old_root);
    vector_free(&old_root.children);
    trie->has_contexts = false;
}

/* Each C++ file has initialisers under the same names, and their sum fits none of them. */
static void drop_initialisers(struct trie *trie)
{
    AUTO_VECTOR node_vector nodes = trie_list(trie);
    vector_each (node, &nodes) {
        const char *name = (*node)->function->text;
        if (!text_starts_with(name, "__cxx_global_var_init") && !text_starts_with(name, "__tls_init"))
            continue;
        if (trie->has_contexts)
            node_clear(*node);
        else
            trie_detach(*node);
    }
}

static uint64_t choose_threshold(int64_t given, const struct summary *summary, uint32_t share)
{
    return given < 0 ? summary_threshold(summary, share) : (uint64_t)given;
}

void reshape_profile(struct trie *trie, struct pgo_binary *binary, const struct probes *probes,
                     const struct pgo_options *options)
{
    struct summary summary = summary_of(trie);
    uint64_t cold = choose_threshold(options->cold_count, &summary, SUMMARY_COLD);
    if (trie->has_contexts) {
        if (options->preinline)
            preinliner_run(trie, binary, probes, cold, summary_threshold(&summary, SUMMARY_HOTTEST));
        if (options->merge_cold || options->trim_cold)
            merge_and_trim_contexts(trie, choose_threshold(options->hot_count, &summary, SUMMARY_HOT),
                                    options);
        if (options->nest)
            nest(trie);
    } else if (options->trim_cold) {
        trim_functions(trie, cold);
    }
    drop_initialisers(trie);
}
