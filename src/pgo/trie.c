#include "pgo/trie.h"

void node_clear(struct node *node)
{
    vector_each (line, &node->lines)
        vector_free(&line->targets);
    vector_free(&node->lines);
    node->present = false;
    node->attributes = 0;
    node->total = node->head = node->checksum = 0;
}

void trie_free(struct trie *trie)
{
    vector_each (node, &trie->all) {
        node_clear(*node);
        vector_free(&(*node)->children);
        free(*node);
    }
    vector_free(&trie->all);
    vector_free(&trie->root.children);
}

/* This is LLVM's order of children, so that ties in the pre-inliner fall as they do there. */
static uint64_t key_of(location call, const struct name *function)
{
    return function->guid + 33 * ((uint64_t)location_discriminator(call) << 32 | location_line(call));
}

/* Where the child with a key is, or belongs. */
static size_t child_index(const struct node *parent, uint64_t key)
{
    size_t low = 0, high = parent->children.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (parent->children.items[middle]->key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct node *trie_find_child(const struct node *parent, location call, const struct name *function)
{
    uint64_t key = key_of(call, function);
    size_t index = child_index(parent, key);
    struct node *child = index < parent->children.count ? parent->children.items[index] : NULL;
    return child && child->key == key ? child : NULL;
}

static struct node *attach(struct node *parent, location call, struct node *node)
{
    node->parent = parent;
    node->call = call;
    node->key = key_of(call, node->function);
    vector_insert(&parent->children, child_index(parent, node->key), node);
    return node;
}

struct node *trie_child(struct trie *trie, struct node *parent, location call, const struct name *function)
{
    struct node *child = trie_find_child(parent, call, function);
    if (child)
        return child;
    child = memory_new(struct node);
    child->function = function;
    vector_push(&trie->all, child);
    return attach(parent, call, child);
}

struct node *trie_context(struct trie *trie, const struct names *names, const uint32_t *sites, size_t count)
{
    struct node *node = &trie->root;
    location call = 0;
    for (size_t i = 0; i < count; i++) {
        struct pgo_site site = names_site(names, sites[i]);
        node = trie_child(trie, node, call, site.function);
        call = site.at;
    }
    node->present = count != 0;
    return node;
}

void trie_detach(struct node *node)
{
    vector_remove(&node->parent->children, child_index(node->parent, node->key));
    node->parent = NULL;
}

void trie_graft(struct node *parent, location call, struct node *node)
{
    struct node *there = trie_find_child(parent, call, node->function);
    if (!there) {
        attach(parent, call, node);
        return;
    }
    if (node->present) {
        node->moved_to = there->present ? NULL : there;
        node_merge(there, node);
        node_clear(node);
    }
    vector_each (child, &node->children)
        trie_graft(there, (*child)->call, *child);
    node->children.count = 0;
    node->parent = NULL;
}

node_vector trie_list(const struct trie *trie)
{
    node_vector nodes = {0};
    const struct node *node = &trie->root;
    for (size_t next = 0;; node = nodes.items[next++]) {
        vector_each (child, &node->children)
            vector_push(&nodes, *child);
        if (next == nodes.count)
            return nodes;
    }
}

static uint64_t first_count(const struct node *node)
{
    struct line first = {UINT64_MAX};
    vector_each (line, &node->lines)
        if (line->count && line->at < first.at)
            first = *line;
    return first.count;
}

void trie_count_inlined_calls(struct trie *trie)
{
    AUTO_VECTOR node_vector nodes = trie_list(trie);
    for (size_t i = nodes.count; i--;) {
        struct node *node = nodes.items[i];
        if (node->parent == &trie->root)
            continue;
        node->head = first_count(node);
        struct line *call = node_line(node->parent, node->call);
        call->count = call->count ? call->count : node->head;
    }
}

struct line *node_find_line(const struct node *node, location at)
{
    size_t count;
    vector_count_up_to(count, &node->lines, at, at);
    return count && node->lines.items[count - 1].at == at ? &node->lines.items[count - 1] : NULL;
}

struct line *node_line(struct node *node, location at)
{
    size_t count;
    vector_count_up_to(count, &node->lines, at, at);
    if (!count || node->lines.items[count - 1].at != at)
        vector_insert(&node->lines, count++, (struct line){at});
    return &node->lines.items[count - 1];
}

struct call_target *line_find_target(const struct line *line, const struct name *function)
{
    for (size_t i = 0; line && i < line->targets.count; i++)
        if (line->targets.items[i].function == function)
            return &line->targets.items[i];
    return NULL;
}

void line_add_target(struct line *line, const struct name *function, uint64_t count)
{
    struct call_target *target = line_find_target(line, function);
    if (target)
        target->count = saturating_add(target->count, count);
    else
        vector_push(&line->targets, (struct call_target){function, count});
}

void node_merge(struct node *into, const struct node *from)
{
    into->attributes |= into->present ? from->attributes & ATTRIBUTE_SHOULD_INLINE : from->attributes;
    into->present = true;
    into->checksum = into->checksum ? into->checksum : from->checksum;
    into->total = saturating_add(into->total, from->total);
    into->head = saturating_add(into->head, from->head);
    vector_each (line, &from->lines) {
        struct line *sum = node_line(into, line->at);
        sum->count = saturating_add(sum->count, line->count);
        vector_each (target, &line->targets)
            line_add_target(sum, target->function, target->count);
    }
}

uint64_t node_entries(const struct node *node)
{
    if (node->head)
        return node->head;
    return node->lines.count && node->lines.items[0].count ? node->lines.items[0].count : node->total != 0;
}

uint64_t node_calls(const struct node *node)
{
    const struct call_target *target =
        line_find_target(node_find_line(node->parent, node->call), node->function);
    return MAX(node_entries(node), target ? target->count : 0);
}
