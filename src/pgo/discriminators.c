#include "pgo/discriminators.h"

#include "pgo/format/summary.h"

/* Few lines have more blocks and calls than this, and the file grows with it. */
#define DISCRIMINATORS_PER_LINE 8

/* A static library may bring a few. */
bool discriminators_are_missing(const struct trie *trie)
{
    size_t lines = 0, with_one = 0;
    vector_each (node, &trie->all) {
        lines += (*node)->lines.count;
        vector_each (line, &(*node)->lines)
            with_one += location_discriminator(line->at) != 0;
    }
    return with_one <= lines / 100;
}

/*
 * An inlined call that LLVM finds and does not inline counts 0, so only those that it should inline stay. On
 * the line of an indirect call, such as `pointer->method()`, it would take each for a target of that call.
 */
static void add_with_hot_calls(struct trie *trie, struct node *into, const struct node *from, uint64_t hot)
{
    node_merge(into, from);
    vector_each (child, &from->children) {
        if ((*child)->total < hot || node_find_line(from, (*child)->call)->calls_indirectly)
            continue;
        struct node *copy = trie_child(trie, into, (*child)->call, (*child)->function);
        add_with_hot_calls(trie, copy, *child, hot);
        copy->attributes = ATTRIBUTE_SHOULD_INLINE | ATTRIBUTE_DUPLICATED_INTO_BASE;
    }
}

/*
 * Each function gets the sum of all its copies, for the calls that LLVM does not find. Marking the profile as
 * pre-inlined also makes LLVM infer the counts that it lacks by minimum-cost flow.
 */
void discriminators_do_without(struct trie *trie)
{
    struct summary summary = summary_of(trie);
    uint64_t hot = summary_threshold(&summary, SUMMARY_HOT);
    trie_count_inlined_calls(trie);
    AUTO_VECTOR node_vector nodes = trie_list(trie);
    struct trie copies = *trie;
    *trie = (struct trie){.is_preinlined = true, .further_discriminators = DISCRIMINATORS_PER_LINE - 1};
    vector_each (node, &nodes) {
        if (!(*node)->total)
            continue;
        struct node *function = trie_child(trie, &trie->root, 0, (*node)->function);
        add_with_hot_calls(trie, function, *node, hot);
        function->attributes = 0;
    }
    trie_free(&copies);
}
