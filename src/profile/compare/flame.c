#include "profile/compare/flame.h"

#include "profile/compare/change.h"

#define FETCH_AHEAD 12

struct flame_node {
    struct tree_node range;
    uint32_t ending; /* of its walkers, which come first */
    uint32_t first_child, child_count;
    float standard_error;
    bool is_split;
};

void flame_buckets_open(struct flame_buckets *buckets, const struct comparison *comparison,
                        size_t max_threads)
{
    buckets->comparison = comparison;
    thread_list_open(&buckets->threads, comparison, max_threads);
    buckets->count = table_count(&buckets->threads.names) * FLAME_BUCKETS_OF_THREAD;
}

/* Folded stacks have no labels, so a wait is known by its last frame. */
uint32_t flame_bucket_of(const void *context, const struct profile_sample *sample)
{
    const struct flame_buckets *buckets = context;
    const struct profile *profile = &buckets->comparison->profile;
    bool waits = profile_function(profile, sample->stack[0])->kind == FUNCTION_WAITING;
    return buckets->threads.of_labels[sample->labels] * FLAME_BUCKETS_OF_THREAD +
           profile_labels(profile, sample->labels)->side * 2 + waits;
}

/* A node that is not yet split has its samples in the profile's order, which keeps each run together. */
static float standard_error_of(const struct flame *flame, struct tree_node node)
{
    const struct comparison *comparison = flame->buckets->comparison;
    if (!comparison_has_several_runs(comparison))
        return 0;
    struct spread spread = {0};
    struct labels run = {0};
    uint64_t amount = 0;
    for (uint32_t i = node.first; i < node.first + node.count; i++) {
        const struct profile_sample *sample = flame->tree.walkers.items[i].sample;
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

static void split_node(struct flame *flame, uint32_t index, tree_node_vector *children)
{
    struct flame_node *node = &flame->nodes.items[index];
    children->count = 0;
    node->ending = call_tree_split(&flame->tree, node->range, children);
    node->is_split = true;
    node->first_child = (uint32_t)flame->nodes.count;
    node->child_count = (uint32_t)children->count;
    vector_each (child, children)
        vector_push(&flame->nodes,
                    (struct flame_node){*child, .standard_error = standard_error_of(flame, *child)});
}

/* Splits nodes under an ever lower limit. Of those that are about as heavy, the shallow ones go first. */
static void grow(struct flame *flame, struct flame_limits limits)
{
    AUTO_VECTOR u32_vector unsplit = {0};
    AUTO_VECTOR tree_node_vector children = {0};
    vector_push(&unsplit, 0);
    size_t split = 0;
    for (uint64_t limit = flame->nodes.items[0].range.weight;;
         limit = MAX(limit / 4 * 3, limits.min_weight)) {
        size_t kept = 0;
        for (size_t i = 0; i < unsplit.count && split < limits.boxes; i++) {
            uint32_t index = unsplit.items[i];
            if (flame->nodes.items[index].range.weight < limit) {
                unsplit.items[kept++] = index;
                continue;
            }
            split_node(flame, index, &children);
            split++;
            if (flame->nodes.items[index].range.depth == limits.depth)
                continue;
            for (uint32_t child = flame->nodes.items[index].first_child; child < flame->nodes.count; child++)
                vector_push(&unsplit, child);
        }
        unsplit.count = kept;
        if (!kept || split == limits.boxes || limit <= limits.min_weight)
            break;
    }
}

void flame_open(struct flame *flame, const struct flame_buckets *buckets, bool inverted,
                struct flame_limits limits)
{
    const struct comparison *comparison = buckets->comparison;
    *flame = (struct flame){buckets};
    call_tree_open(&flame->tree, &comparison->profile, !inverted);
    /* An inverted graph is read as a ranking. */
    flame->tree.heaviest_first = inverted;
    vector_push(&flame->nodes,
                (struct flame_node){call_tree_add_all(&flame->tree, &comparison->profile),
                                    .standard_error = (float)change_standard_error_of_whole(comparison, 0)});
    grow(flame, limits);
    flame_prune(flame, limits.min_weight);
}

void flame_close(struct flame *flame)
{
    call_tree_close(&flame->tree);
    vector_free(&flame->nodes);
    vector_free(&flame->boxes);
    vector_free(&flame->shares);
}

static void add_box(struct flame *flame, uint32_t function, uint32_t parent, uint32_t depth)
{
    vector_push(&flame->boxes, (struct flame_box){function, parent, depth, (uint32_t)flame->shares.count});
}

/* Gives samples to the last box. `share_of_bucket` remembers where each bucket was last put. */
static void add_shares(struct flame *flame, uint32_t *share_of_bucket, uint32_t first, uint32_t count)
{
    struct flame_box *box = vector_last(&flame->boxes);
    const struct walker *walkers = flame->tree.walkers.items;
    for (size_t i = first; i < first + count; i++) {
        __builtin_prefetch(walkers[MIN(i + FETCH_AHEAD, flame->tree.walkers.count - 1)].sample);
        uint32_t bucket = flame_bucket_of(flame->buckets, walkers[i].sample);
        if (share_of_bucket[bucket] <= box->first_share) {
            vector_push(&flame->shares, (struct flame_share){bucket});
            share_of_bucket[bucket] = (uint32_t)flame->shares.count;
            box->share_count++;
        }
        counts_add(&flame->shares.items[share_of_bucket[bucket] - 1].counts, walkers[i].sample->counts);
    }
}

struct flame_visit {
    uint32_t node, parent_box;
};

void flame_prune(struct flame *flame, uint64_t min_weight)
{
    AUTO_FREE uint32_t *share_of_bucket = memory_zeroed(flame->buckets->count, sizeof *share_of_bucket);
    AUTO_VECTOR VECTOR(struct flame_visit) visits = {0};
    flame->boxes.count = flame->shares.count = 0;
    flame->heaviest_pruned = 0;
    vector_push(&visits, (struct flame_visit){0});
    while (visits.count) {
        struct flame_visit visit = visits.items[--visits.count];
        const struct flame_node *node = &flame->nodes.items[visit.node];
        uint32_t box = (uint32_t)flame->boxes.count;
        add_box(flame, node->range.function, visit.parent_box, node->range.depth);
        add_shares(flame, share_of_bucket, node->range.first, node->ending);
        vector_last(&flame->boxes)->standard_error = node->standard_error;
        for (uint32_t index = node->first_child + node->child_count; index-- > node->first_child;) {
            const struct flame_node *child = &flame->nodes.items[index];
            if (child->is_split && child->range.weight >= min_weight) {
                vector_push(&visits, (struct flame_visit){index, box});
                continue;
            }
            if (flame->boxes.count == box + 1)
                add_box(flame, FLAME_PRUNED, box, child->range.depth);
            add_shares(flame, share_of_bucket, child->range.first, child->range.count);
            /* The error of a sum is at most the sum of the errors. */
            vector_last(&flame->boxes)->standard_error += child->standard_error;
            flame->heaviest_pruned = MAX(flame->heaviest_pruned, child->range.weight);
        }
    }
}

double flame_pruned_share(const struct flame *flame)
{
    struct counts pruned = {0};
    vector_each (box, &flame->boxes) {
        for (uint32_t i = 0; box->function == FLAME_PRUNED && i < box->share_count; i++) {
            const struct flame_share *share = &flame->shares.items[box->first_share + i];
            if (flame_bucket_side(share->bucket) == SIDE_NEW)
                counts_add(&pruned, share->counts);
        }
    }
    return counts_share(pruned, flame->buckets->comparison->sides[SIDE_NEW].counts);
}
