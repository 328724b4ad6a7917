#include "pgo/format/listing.h"

static int compare_children(const void *left, const void *right)
{
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
    return a->call != b->call ? COMPARE(a->call, b->call) : strcmp(a->function->text, b->function->text);
}

static int compare_targets(const void *left, const void *right)
{
    const struct call_target *a = left, *b = right;
    return a->count != b->count ? COMPARE(b->count, a->count) : strcmp(a->function->text, b->function->text);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp((*(const struct name *const *)left)->text, (*(const struct name *const *)right)->text);
}

static void add_name(struct listing *listing, const struct name *name)
{
    if (map_get(&listing->numbers, (uintptr_t)name))
        return;
    map_put(&listing->numbers, (uintptr_t)name, listing);
    vector_push(&listing->names, name);
}

static void visit_children(struct listing *listing, struct node *parent)
{
    const struct trie *trie = listing->trie;
    vector_sort(&parent->children, compare_children);
    vector_each (child, &parent->children) {
        struct node *node = *child;
        if (node->present && (trie->has_contexts || parent == &trie->root))
            vector_push(&listing->profiles, node);
        add_name(listing, node->function);
        vector_each (line, &node->lines) {
            vector_sort(&line->targets, compare_targets);
            vector_each (target, &line->targets)
                add_name(listing, target->function);
        }
        visit_children(listing, node);
    }
}

void listing_open(struct listing *listing, struct trie *trie)
{
    *listing = (struct listing){trie, summary_of(trie)};
    visit_children(listing, &trie->root);
    vector_sort(&listing->names, compare_names);
    vector_each (name, &listing->names)
        map_put(&listing->numbers, (uintptr_t)*name, name);
}

void listing_close(struct listing *listing)
{
    vector_free(&listing->profiles);
    vector_free(&listing->names);
    map_free(&listing->numbers);
}
