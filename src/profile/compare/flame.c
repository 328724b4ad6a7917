#include "profile/compare/flame.h"

#include "profile/call_tree.h"
#include "profile/compare/change.h"

#define FETCH_AHEAD 12

struct flame_node {
    struct tree_node range;
    uint32_t ending; /* of its walkers, which come first */
    uint32_t first_child, child_count;
    float standard_error;
    bool is_split;
};

struct growth {
    const struct comparison *comparison;
    struct call_tree tree;
    VECTOR(struct flame_node) nodes;
};

/* A node that is not yet split has its samples in the profile's order, which keeps each run together. */
static float standard_error_of(const struct growth *growth, struct tree_node node)
{
    const struct comparison *comparison = growth->comparison;
    if (!comparison_has_several_runs(comparison))
        return 0;
    struct spread spread = {0};
    struct labels run = {0};
    uint64_t amount = 0;
    for (uint32_t i = node.first; i < node.first + node.count; i++) {
        const struct profile_sample *sample = growth->tree.walkers.items[i].sample;
        const struct labels *labels = profile_labels(&comparison->profile, sample->labels);
        if (labels->side != run.side || labels->run != run.run) {
            spread_add_run(&spread, run.side, amount);
            run = *labels;
            amount = 0;
        }
        amount += sample->counts.period;
    }
    spread_add_run(&spread, run.side, amount);
    return (float)change_standard_error(comparison, &spread);
}

static void split_node(struct growth *growth, uint32_t index, tree_node_vector *children)
{
    struct flame_node *node = &growth->nodes.items[index];
    children->count = 0;
    node->ending = call_tree_split(&growth->tree, node->range, children);
    node->is_split = true;
    node->first_child = (uint32_t)growth->nodes.count;
    node->child_count = (uint32_t)children->count;
    vector_each (child, children)
        vector_push(&growth->nodes,
                    (struct flame_node){*child, .standard_error = standard_error_of(growth, *child)});
}

/* Splits nodes under an ever lower limit. Of those that are about as heavy, the shallow ones go first. */
static void grow(struct growth *growth, struct flame_limits limits)
{
    AUTO_VECTOR u32_vector unsplit = {0};
    AUTO_VECTOR tree_node_vector children = {0};
    vector_push(&unsplit, 0);
    size_t split = 0;
    for (uint64_t limit = growth->nodes.items[0].range.weight;;
         limit = MAX(limit / 4 * 3, limits.min_weight)) {
        size_t kept = 0;
        for (size_t i = 0; i < unsplit.count && split < limits.boxes; i++) {
            uint32_t index = unsplit.items[i];
            if (growth->nodes.items[index].range.weight < limit) {
                unsplit.items[kept++] = index;
                continue;
            }
            split_node(growth, index, &children);
            split++;
            if (growth->nodes.items[index].range.depth == limits.depth)
                continue;
            for (uint32_t child = growth->nodes.items[index].first_child; child < growth->nodes.count;
                 child++)
                vector_push(&unsplit, child);
        }
        unsplit.count = kept;
        if (!kept || split == limits.boxes || limit <= limits.min_weight)
            break;
    }
}

/* Folded stacks have no labels, so a wait is known by its last frame. */
static void add_samples(struct flame_box *box, const struct growth *growth, uint32_t first, uint32_t count)
{
    const struct profile *profile = &growth->comparison->profile;
    const struct walker *walkers = growth->tree.walkers.items;
    for (size_t i = first; i < first + count; i++) {
        __builtin_prefetch(walkers[MIN(i + FETCH_AHEAD, growth->tree.walkers.count - 1)].sample);
        const struct profile_sample *sample = walkers[i].sample;
        counts_add(&box->counts[profile_labels(profile, sample->labels)->side], sample->counts);
        if (profile_function(profile, sample->stack[0])->kind == FUNCTION_WAITING)
            box->waiting += sample->counts.period;
    }
}

struct flame_visit {
    uint32_t node, parent_box;
};

/* Each gets only the samples that end in it. */
static void list_boxes(struct flame *flame, const struct growth *growth)
{
    AUTO_VECTOR VECTOR(struct flame_visit) visits = {0};
    vector_push(&visits, (struct flame_visit){0});
    while (visits.count) {
        struct flame_visit visit = visits.items[--visits.count];
        const struct flame_node *node = &growth->nodes.items[visit.node];
        uint32_t box = (uint32_t)flame->boxes.count;
        vector_push(&flame->boxes, (struct flame_box){node->range.function, visit.parent_box,
                                                      node->range.depth, node->standard_error});
        add_samples(vector_last(&flame->boxes), growth, node->range.first, node->ending);
        for (uint32_t index = node->first_child + node->child_count; index-- > node->first_child;) {
            const struct flame_node *child = &growth->nodes.items[index];
            if (child->is_split) {
                vector_push(&visits, (struct flame_visit){index, box});
                continue;
            }
            if (flame->boxes.count == box + 1)
                vector_push(&flame->boxes, (struct flame_box){FLAME_PRUNED, box, child->range.depth});
            add_samples(vector_last(&flame->boxes), growth, child->range.first, child->range.count);
            /* The error of a sum is at most the sum of the errors. */
            vector_last(&flame->boxes)->standard_error += child->standard_error;
        }
    }
}

static void add_up_boxes(struct flame *flame)
{
    for (size_t i = flame->boxes.count - 1; i > 0; i--) {
        const struct flame_box *box = &flame->boxes.items[i];
        struct flame_box *parent = &flame->boxes.items[box->parent];
        for (size_t side = 0; side < SIDES; side++)
            counts_add(&parent->counts[side], box->counts[side]);
        parent->waiting += box->waiting;
        if (box->function == FLAME_PRUNED) {
            flame->is_pruned = true;
            counts_add(&flame->pruned, box->counts[SIDE_NEW]);
        }
    }
}

void flame_open(struct flame *flame, const struct comparison *comparison, struct flame_limits limits)
{
    struct growth growth = {comparison};
    call_tree_open(&growth.tree, &comparison->profile, true);
    vector_push(&growth.nodes,
                (struct flame_node){call_tree_add_all(&growth.tree, &comparison->profile),
                                    .standard_error = (float)change_standard_error_of_whole(comparison, 0)});
    grow(&growth, limits);
    *flame = (struct flame){0};
    list_boxes(flame, &growth);
    add_up_boxes(flame);
    call_tree_close(&growth.tree);
    vector_free(&growth.nodes);
}

void flame_close(struct flame *flame)
{
    vector_free(&flame->boxes);
}
