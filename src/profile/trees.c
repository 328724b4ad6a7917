#include "profile/trees.h"

#define NO_TREE UINT32_MAX
#define END_OF_PATH UINT32_MAX

/* A stack on its way through a tree. */
struct walker {
    uint32_t position; /* in its shard's paths */
    uint32_t stack;    /* numbered across all shards */
};

typedef VECTOR(struct walker) walker_vector;

/* One shard's stacks, spelled out as functions in the order that the trees are walked. */
struct spelled {
    u32_vector paths;       /* each ends in END_OF_PATH */
    walker_vector *walkers; /* by tree */
    uint32_t first_stack, first_position;
};

struct planting {
    struct forest *forest;
    const struct rows *rows;
    struct tree_options options;
    u32_vector tree_of_row, row_of_tree;
    struct spelled *shards;
    struct counts *counts; /* by stack */
    uint32_t *paths;       /* of all shards */
};

static uint64_t least_period(const struct planting *planting, const struct row *row)
{
    uint64_t total = planting->rows->overall.items[rows_context(planting->rows, row)->event].period;
    double exact = planting->options.threshold * (double)total;
    return (uint64_t)exact + ((double)(uint64_t)exact < exact);
}

struct site_memo {
    uint32_t context, tree; /* the context is one more than its number, so that 0 is none */
};

static inline uint32_t find_tree(const struct planting *planting, struct site_memo *memo, uint32_t context,
                                 uint32_t site)
{
    if (unlikely(memo[site].context != context + 1)) {
        const struct row *row =
            table_find(&planting->rows->all, &(struct row_key){context, site}, sizeof(struct row_key));
        memo[site] =
            (struct site_memo){context + 1, row ? planting->tree_of_row.items[table_index(row)] : NO_TREE};
    }
    return memo[site].tree;
}

static inline void add_walker(struct spelled *spelled, uint32_t tree, struct walker walker)
{
    /* In recursion a stack meets a row again, and enters its tree only the first time. */
    if (tree != NO_TREE &&
        (!spelled->walkers[tree].count || vector_last(&spelled->walkers[tree])->stack != walker.stack))
        vector_push(&spelled->walkers[tree], walker);
}

static void spell_shard(void *context, size_t index)
{
    const struct planting *planting = context;
    const struct rows *rows = planting->rows;
    const struct profile_shard *shard = &rows->profile->shards[index];
    struct spelled *spelled = &planting->shards[index];
    AUTO_FREE struct site_memo *memo = memory_zeroed(table_count(&rows->places.all), sizeof *memo);
    u32_vector slots = {0};
    spelled->walkers = memory_zeroed(planting->row_of_tree.count, sizeof *spelled->walkers);
    for (uint32_t i = 0; i < table_count(&shard->stacks); i++) {
        struct counted_stack stack = profile_stack(shard, i);
        if (!stack.depth)
            continue;
        uint32_t label = rows->context_of_shard[index][stack.context];
        struct walker walker = {(uint32_t)spelled->paths.count, spelled->first_stack + i};
        planting->counts[walker.stack] = stack.counts;
        /* As in perf, a row's own samples show their whole stack, and others start at the row. */
        add_walker(spelled, find_tree(planting, memo, label, rows->places.of_leaf[stack.leaf]), walker);
        slots.count = 0;
        slots_of_stack(rows->slots, &stack, &slots);
        for (size_t step = 0; step < slots.count; step++, walker.position++) {
            uint32_t slot = slots.items[planting->options.callers_first ? slots.count - 1 - step : step];
            vector_push(&spelled->paths, planting->forest->functions.of_slot[slot]);
            if (planting->options.cumulative)
                add_walker(spelled, find_tree(planting, memo, label, rows->places.of_slot[slot]), walker);
        }
        vector_push(&spelled->paths, END_OF_PATH);
    }
    vector_free(&slots);
}

/* Walkers that have reached a node, and where to hang the nodes that they go on to. */
struct branch {
    size_t first, count;
    struct tree_node **children;
};

struct tally {
    struct counts counts;
    size_t walkers, next_place;
};

struct grower {
    const struct planting *planting;
    struct arena *arena;
    uint64_t least;
    walker_vector walkers, spare;
    struct tally *tallies; /* by site; all zero between splits */
    u32_vector touched;
    VECTOR(struct branch) branches;
};

static bool is_heavier(const struct sites *functions, const struct tree_node *a, const struct tree_node *b)
{
    if (a->counts.period != b->counts.period)
        return a->counts.period > b->counts.period;
    return sites_compare(sites_at(functions, a->site), sites_at(functions, b->site)) < 0;
}

static struct tree_node *add_node(struct grower *grower, struct tree_node **list, uint32_t site,
                                  struct counts counts)
{
    struct tree_node *node = arena_copy(grower->arena, &(struct tree_node){site, counts}, sizeof *node);
    while (*list && is_heavier(&grower->planting->forest->functions, *list, node))
        list = &(*list)->next;
    node->next = *list;
    return *list = node;
}

/* Sorts a branch's walkers by their next function, and makes a node for each that is heavy enough. */
static void split(struct grower *grower, struct branch branch)
{
    const struct planting *planting = grower->planting;
    struct walker *walkers = grower->walkers.items + branch.first;
    struct tally *tallies = grower->tallies;
    grower->touched.count = 0;
    for (size_t i = 0; i < branch.count; i++) {
        __builtin_prefetch(&planting->paths[walkers[MIN(i + 16, branch.count - 1)].position]);
        uint32_t site = planting->paths[walkers[i].position];
        if (site == END_OF_PATH)
            continue;
        if (!tallies[site].walkers++)
            vector_push(&grower->touched, site);
        counts_add(&tallies[site].counts, planting->counts[walkers[i].stack]);
    }

    size_t kept = 0;
    vector_each (site, &grower->touched) {
        struct tally *tally = &tallies[*site];
        if (tally->counts.period < grower->least) {
            tally->walkers = 0;
            continue;
        }
        struct tree_node *node = add_node(grower, branch.children, *site, tally->counts);
        vector_push(&grower->branches, (struct branch){branch.first + kept, tally->walkers, &node->children});
        tally->next_place = kept;
        kept += tally->walkers;
    }
    for (size_t i = 0; kept && i < branch.count; i++) {
        uint32_t site = planting->paths[walkers[i].position];
        if (site != END_OF_PATH && tallies[site].walkers)
            grower->spare.items[tallies[site].next_place++] =
                (struct walker){walkers[i].position + 1, walkers[i].stack};
    }
    if (kept)
        memcpy(walkers, grower->spare.items, kept * sizeof *walkers);
    vector_each (site, &grower->touched)
        tallies[*site] = (struct tally){0};
}

static void grow_tree(void *context, size_t tree)
{
    const struct planting *planting = context;
    uint32_t row = planting->row_of_tree.items[tree];
    struct grower grower = {planting, &planting->forest->arenas[tree],
                            least_period(planting, table_at(&planting->rows->all, row))};
    for (size_t i = 0; i < planting->rows->profile->shard_count; i++) {
        walker_vector *walkers = &planting->shards[i].walkers[tree];
        vector_each (walker, walkers)
            vector_push(
                &grower.walkers,
                (struct walker){walker->position + planting->shards[i].first_position, walker->stack});
        vector_free(walkers);
    }
    vector_reserve(&grower.spare, grower.walkers.count);
    grower.tallies = memory_zeroed(table_count(&planting->forest->functions.all), sizeof *grower.tallies);
    if (grower.walkers.count)
        vector_push(&grower.branches,
                    (struct branch){0, grower.walkers.count, &planting->forest->roots[row]});
    while (grower.branches.count)
        split(&grower, grower.branches.items[--grower.branches.count]);
    vector_free(&grower.walkers);
    vector_free(&grower.spare);
    vector_free(&grower.touched);
    vector_free(&grower.branches);
    free(grower.tallies);
}

static void choose_rows(struct planting *planting)
{
    for (uint32_t i = 0; i < table_count(&planting->rows->all); i++) {
        const struct row *row = table_at(&planting->rows->all, i);
        struct counts counts = planting->options.cumulative ? row->total : row->self;
        bool heavy = counts.samples && counts.period >= least_period(planting, row);
        vector_push(&planting->tree_of_row, heavy ? (uint32_t)planting->row_of_tree.count : NO_TREE);
        if (heavy)
            vector_push(&planting->row_of_tree, i);
    }
}

static void join_paths(struct planting *planting, unsigned shards)
{
    size_t length = 0;
    for (unsigned i = 0; i < shards; i++)
        length += planting->shards[i].paths.count;
    if (length >= UINT32_MAX)
        memory_exhausted(length * sizeof *planting->paths);
    planting->paths = memory_large(length * sizeof *planting->paths);
    length = 0;
    for (struct spelled *spelled = planting->shards; spelled < planting->shards + shards; spelled++) {
        spelled->first_position = (uint32_t)length;
        if (spelled->paths.count)
            memcpy(planting->paths + length, spelled->paths.items,
                   spelled->paths.count * sizeof *planting->paths);
        length += spelled->paths.count;
        vector_free(&spelled->paths);
    }
}

void forest_open(struct forest *forest, const struct rows *rows, struct tree_options options)
{
    unsigned shards = rows->profile->shard_count;
    struct planting planting = {forest, rows, options,
                                .shards = memory_zeroed(shards, sizeof *planting.shards)};
    sites_open(&forest->functions, rows->slots, SITE_FUNCTION);
    choose_rows(&planting);
    forest->roots = memory_zeroed(table_count(&rows->all), sizeof(struct tree_node *));
    forest->arena_count = planting.row_of_tree.count;
    forest->arenas = memory_zeroed(forest->arena_count, sizeof *forest->arenas);

    size_t stacks = 0;
    for (unsigned i = 0; i < shards; i++) {
        planting.shards[i].first_stack = (uint32_t)stacks;
        stacks += table_count(&rows->profile->shards[i].stacks);
    }
    planting.counts = memory_zeroed(stacks, sizeof *planting.counts);
    thread_for_each(shards, shards, spell_shard, &planting);
    join_paths(&planting, shards);
    thread_for_each(shards, planting.row_of_tree.count, grow_tree, &planting);

    for (unsigned i = 0; i < shards; i++)
        free(planting.shards[i].walkers);
    free(planting.shards);
    free(planting.counts);
    free(planting.paths);
    vector_free(&planting.tree_of_row);
    vector_free(&planting.row_of_tree);
}

void forest_close(struct forest *forest)
{
    sites_close(&forest->functions);
    for (size_t i = 0; i < forest->arena_count; i++)
        arena_free(&forest->arenas[i]);
    free(forest->arenas);
    free(forest->roots);
}
