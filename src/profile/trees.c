#include "profile/trees.h"

#define NO_TREE UINT32_MAX
#define END_OF_PATH UINT32_MAX

/* A stack on its way through a tree. */
struct walker {
    uint32_t position; /* in the paths */
    uint32_t stack;    /* numbered across all shards */
};

typedef VECTOR(struct walker) walker_vector;

/* The positions at which one shard's stacks enter a tree, in order. Growing vectors would take twice the
 * memory. */
struct entry_block {
    struct entry_block *next;
    uint32_t count, positions[125];
};

struct entry_list {
    struct entry_block *first, *last;
    uint32_t after_latest;
};

/* Where one shard's part of the paths is, and where its stacks enter each tree. */
struct spelled {
    struct entry_list *entries; /* by tree */
    struct arena arena;
    uint32_t first_stack;
    size_t first_position, length;
};

struct planting {
    struct forest *forest;
    const struct rows *rows;
    struct tree_options options;
    u32_vector tree_of_row, row_of_tree;
    struct spelled *shards;

    /* Every stack, spelled out as functions in the order that the trees are walked, and then END_OF_PATH. */
    uint32_t *paths;
    uint32_t *starts;      /* by stack, and then the end */
    struct counts *counts; /* by stack */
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

static inline void add_entry(struct spelled *spelled, uint32_t tree, uint32_t start, uint32_t position)
{
    /* In recursion a stack meets a row again, and enters its tree only the first time. */
    if (tree == NO_TREE || spelled->entries[tree].after_latest > start)
        return;
    struct entry_list *list = &spelled->entries[tree];
    if (!list->last || list->last->count == countof(list->last->positions)) {
        struct entry_block *block = arena_allocate(&spelled->arena, sizeof *block);
        block->next = NULL;
        block->count = 0;
        *(list->last ? &list->last->next : &list->first) = block;
        list->last = block;
    }
    list->last->positions[list->last->count++] = position;
    list->after_latest = position + 1;
}

static void measure_shard(void *context, size_t index)
{
    const struct planting *planting = context;
    const struct profile_shard *shard = &planting->rows->profile->shards[index];
    const uint32_t *first = planting->rows->slots->first;
    size_t length = 0;
    for (size_t i = 0; i < table_count(&shard->stacks); i++) {
        struct counted_stack stack = profile_stack(shard, i);
        length += 1 + stack.truncated;
        for (size_t step = 0; step < stack.depth; step++)
            length += first[stack.frames[step] + 1] - first[stack.frames[step]];
    }
    planting->shards[index].length = length;
}

static void spell_shard(void *context, size_t index)
{
    const struct planting *planting = context;
    const struct rows *rows = planting->rows;
    const struct profile_shard *shard = &rows->profile->shards[index];
    struct spelled *spelled = &planting->shards[index];
    AUTO_FREE struct site_memo *memo = memory_zeroed(table_count(&rows->places.all), sizeof *memo);
    u32_vector slots = {0};
    spelled->entries = memory_zeroed(planting->row_of_tree.count, sizeof *spelled->entries);
    for (uint32_t i = 0, position = (uint32_t)spelled->first_position; i < table_count(&shard->stacks); i++) {
        struct counted_stack stack = profile_stack(shard, i);
        uint32_t label = rows->context_of_shard[index][stack.context], start = position;
        planting->starts[spelled->first_stack + i] = start;
        planting->counts[spelled->first_stack + i] = stack.counts;
        /* As in perf, a row's own samples show their whole stack, and others start at the row. */
        add_entry(spelled, find_tree(planting, memo, label, rows->places.of_leaf[stack.leaf]), start, start);
        slots.count = 0;
        if (stack.depth)
            slots_of_stack(rows->slots, &stack, &slots);
        for (size_t step = 0; step < slots.count; step++, position++) {
            uint32_t slot = slots.items[planting->options.callers_first ? slots.count - 1 - step : step];
            planting->paths[position] = planting->forest->functions.of_slot[slot];
            if (planting->options.cumulative)
                add_entry(spelled, find_tree(planting, memo, label, rows->places.of_slot[slot]), start,
                          position);
        }
        planting->paths[position++] = END_OF_PATH;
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
    uint32_t stack = 0;
    for (size_t i = 0; i < planting->rows->profile->shard_count; i++) {
        for (const struct entry_block *block = planting->shards[i].entries[tree].first; block;
             block = block->next) {
            for (const uint32_t *position = block->positions; position < block->positions + block->count;
                 position++) {
                while (planting->starts[stack + 1] <= *position)
                    stack++;
                vector_push(&grower.walkers, (struct walker){*position, stack});
            }
        }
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

static void make_room_for_paths(struct planting *planting, unsigned shards)
{
    thread_for_each(shards, shards, measure_shard, planting);
    size_t length = 0, stacks = 0;
    for (unsigned i = 0; i < shards; i++) {
        planting->shards[i].first_position = length;
        planting->shards[i].first_stack = (uint32_t)stacks;
        length += planting->shards[i].length;
        stacks += table_count(&planting->rows->profile->shards[i].stacks);
    }
    if (length >= UINT32_MAX)
        memory_exhausted(length * sizeof *planting->paths);
    planting->paths = memory_large(length * sizeof *planting->paths);
    planting->counts = memory_zeroed(stacks, sizeof *planting->counts);
    planting->starts = memory_zeroed(stacks + 1, sizeof *planting->starts);
    planting->starts[stacks] = (uint32_t)length;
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

    make_room_for_paths(&planting, shards);
    thread_for_each(shards, shards, spell_shard, &planting);
    thread_for_each(shards, planting.row_of_tree.count, grow_tree, &planting);

    for (unsigned i = 0; i < shards; i++) {
        free(planting.shards[i].entries);
        arena_free(&planting.shards[i].arena);
    }
    free(planting.shards);
    free(planting.counts);
    free(planting.starts);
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
