/* A treap: a search tree by start address, and a heap by a hash of it. */
#include "process/space.h"

/* An object that has given up its binary, with its path and a few names. */
#define EVICTED_OBJECT_SIZE (2 * KIB)

struct space {
    struct mapping mapping;
    struct space *left, *right;
    uint32_t references, priority;
};

struct space *space_retain(struct space *space)
{
    if (space)
        space->references++;
    return space;
}

void space_release(struct space *space)
{
    if (!space || --space->references)
        return;
    space_release(space->left);
    space_release(space->right);
    space->mapping.object->mappings--;
    free(space);
}

const struct mapping *space_find(const struct space *space, uint64_t address)
{
    while (space && (address < space->mapping.start || address >= space->mapping.end))
        space = address < space->mapping.start ? space->left : space->right;
    return space ? &space->mapping : NULL;
}

static struct space *leaf(struct mapping mapping)
{
    struct space *node = memory_allocate(sizeof *node);
    *node =
        (struct space){mapping, NULL, NULL, 1, (uint32_t)table_hash(&mapping.start, sizeof mapping.start)};
    mapping.object->mappings++;
    return node;
}

/* From here on, functions use up the references that they are given. */

/* Returns a node that may be changed: this one if nobody else holds it, or else a copy. */
static struct space *make_private(struct space *node)
{
    if (node->references == 1)
        return node;
    node->references--;
    struct space *copy = memory_allocate(sizeof *copy);
    *copy =
        (struct space){node->mapping, space_retain(node->left), space_retain(node->right), 1, node->priority};
    copy->mapping.object->mappings++;
    return copy;
}

/* Mappings that start before `address` go left. */
static void split(struct space *tree, uint64_t address, struct space **left, struct space **right)
{
    while (tree) {
        tree = make_private(tree);
        if (tree->mapping.start < address) {
            *left = tree;
            left = &tree->right;
            tree = tree->right;
        } else {
            *right = tree;
            right = &tree->left;
            tree = tree->left;
        }
    }
    *left = *right = NULL;
}

static struct space *join(struct space *left, struct space *right)
{
    if (!left || !right)
        return left ? left : right;
    if (left->priority > right->priority) {
        left = make_private(left);
        left->right = join(left->right, right);
        return left;
    }
    right = make_private(right);
    right->left = join(left, right->left);
    return right;
}

static struct space *replace(struct space *space, uint64_t start, uint64_t end, struct space *middle)
{
    const struct mapping *first = space_find(space, start), *last = space_find(space, end - 1);
    struct space *left, *covered, *right;
    split(space_retain(space), first ? first->start : start, &left, &right);
    split(right, end, &covered, &right);
    space_release(covered);
    if (first && first->start < start) {
        struct mapping head = *first;
        head.end = start;
        left = join(left, leaf(head));
    }
    if (last && last->end > end) {
        struct mapping tail = *last;
        tail.offset += end - tail.start;
        tail.start = end;
        right = join(leaf(tail), right);
    }
    return join(join(left, middle), right);
}

struct space *space_with(struct space *space, const struct mapping *mapping)
{
    return replace(space, mapping->start, mapping->end, leaf(*mapping));
}

struct space *space_without(struct space *space, uint64_t start, uint64_t end)
{
    return replace(space, start, end, NULL);
}

struct space *space_within(struct space *space, const address_range_vector *ranges)
{
    struct space *kept = space_retain(space);
    size_t next = 0;
    for (const struct mapping *mapping = space_first_in(space, 0, UINT64_MAX); mapping;
         mapping = space_first_in(space, mapping->end, UINT64_MAX)) {
        while (next < ranges->count && ranges->items[next].end <= mapping->start)
            next++;
        if (next < ranges->count && ranges->items[next].start < mapping->end)
            continue;
        struct space *fewer = space_without(kept, mapping->start, mapping->end);
        space_release(kept);
        kept = fewer;
    }
    return kept;
}

const struct mapping *space_first_in(const struct space *space, uint64_t start, uint64_t end)
{
    const struct mapping *found = NULL;
    for (; space; space = space->mapping.end > start ? space->left : space->right)
        if (space->mapping.end > start)
            found = &space->mapping;
    return found && found->start < end ? found : NULL;
}

uint64_t space_end(const struct space *space)
{
    while (space && space->right)
        space = space->right;
    return space ? space->mapping.end : 0;
}

const struct mapping *space_find_path(const struct space *space, const char *path)
{
    if (!space || strcmp(space->mapping.object->identity.path, path) == 0)
        return space ? &space->mapping : NULL;
    const struct mapping *found = space_find_path(space->left, path);
    return found ? found : space_find_path(space->right, path);
}

static bool are_equal(const struct mapping *a, const struct mapping *b)
{
    return a->start == b->start && a->end == b->end && a->offset == b->offset && a->object == b->object &&
           a->executable == b->executable;
}

void space_each_new(const struct space *space, const struct space *before,
                    void (*visit)(void *context, const struct mapping *mapping), void *context)
{
    const struct mapping *old = space ? space_find(before, space->mapping.start) : NULL;
    /* A node that both share has the same subtree in both. */
    if (!space || old == &space->mapping)
        return;
    space_each_new(space->left, before, visit, context);
    if (!old || !are_equal(old, &space->mapping))
        visit(context, &space->mapping);
    space_each_new(space->right, before, visit, context);
}

size_t space_size_beyond(const struct space *space, const struct space *before)
{
    const struct mapping *old = space ? space_find(before, space->mapping.start) : NULL;
    if (!space || old == &space->mapping)
        return 0;
    const struct object *object = space->mapping.object;
    bool is_new_file = object->identity.kind == OBJECT_FILE && (!old || old->object != object);
    return sizeof *space + (is_new_file ? EVICTED_OBJECT_SIZE : 0) + space_size_beyond(space->left, before) +
           space_size_beyond(space->right, before);
}
