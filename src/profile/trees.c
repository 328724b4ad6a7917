#include "profile/trees.h"

#define NO_TREE UINT32_MAX
#define END_OF_PATH UINT32_MAX

/*
 * Every function of a stack has a tree that repeats the rest of it, which comes to the square of its depth.
 * So the trees of callers share this many levels. Each may still be as deep as perf's.
 */
#define MAX_LEVELS_OF_CALLERS (1 << 18)
#define MIN_LEVELS 128

/* A stack on its way through a tree. */
struct walker {
    uint32_t position; /* in the paths */
    uint32_t stack;    /* numbered across all shards */
};

typedef VECTOR(struct walker) walker_vector;

/*
 * The positions at which one shard's stacks enter a tree, in order. Growing vectors would take twice the
 * memory.
 */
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
    uint32_t stack_count;

    atomic_size_t next_tree;
};

static uint64_t min_period(const struct planting *planting, const struct row *row)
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
    size_t levels_left;
};

struct tree_tally {
    struct counts counts;
    size_t walkers, next_place;
};

struct grower {
    const struct planting *planting;
    struct arena *arena;
    uint64_t least;
    walker_vector walkers, spare;
    struct tree_tally *tallies; /* by site; all zero between splits */
    u32_vector touched;
    VECTOR(struct branch) branches;
};

static int compare_tallies(const void *left, const void *right, void *context)
{
    const struct grower *grower = context;
    const struct sites *functions = &grower->planting->forest->functions;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int order = COMPARE(grower->tallies[b].counts.period, grower->tallies[a].counts.period);
    return order ? order : sites_compare(sites_at(functions, a), sites_at(functions, b));
}

static struct tree_node *new_node(struct grower *grower, uint32_t site, struct counts counts)
{
    return arena_copy(grower->arena, &(struct tree_node){site, counts}, sizeof(struct tree_node));
}

/* Forgets the sites that are too light, and sorts the others, the heaviest first. Returns their sum. */
static struct counts keep_heavy_sites(struct grower *grower)
{
    struct counts sum = {0};
    size_t count = 0;
    vector_each (site, &grower->touched) {
        struct tree_tally *tally = &grower->tallies[*site];
        if (tally->counts.period < grower->least) {
            *tally = (struct tree_tally){0};
            continue;
        }
        counts_add(&sum, tally->counts);
        grower->touched.items[count++] = *site;
    }
    grower->touched.count = count;
    if (count > 1)
        qsort_r(grower->touched.items, count, sizeof(uint32_t), compare_tallies, grower);
    return sum;
}

/* Sorts a branch's walkers by their next function, and makes a node for each that is heavy enough. */
static void split(struct grower *grower, struct branch branch)
{
    const struct planting *planting = grower->planting;
    struct walker *walkers = grower->walkers.items + branch.first;
    struct tree_tally *tallies = grower->tallies;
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

    struct counts heavy = keep_heavy_sites(grower);
    if (!branch.levels_left && grower->touched.count)
        *branch.children = new_node(grower, TREE_CUT, heavy);
    size_t kept = 0;
    for (size_t i = 0; branch.levels_left && i < grower->touched.count; i++) {
        struct tree_tally *tally = &tallies[grower->touched.items[i]];
        struct tree_node *node = *branch.children = new_node(grower, grower->touched.items[i], tally->counts);
        branch.children = &node->next;
        vector_push(&grower->branches, (struct branch){branch.first + kept, tally->walkers, &node->children,
                                                       branch.levels_left - 1});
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
        tallies[*site] = (struct tree_tally){0};
}

/* The stack that holds a position, which is `stack` or a later one; and most often a near one. */
static uint32_t find_stack(const struct planting *planting, uint32_t stack, uint32_t position)
{
    for (uint32_t step = 1; planting->starts[stack + 1] <= position;) {
        bool fits = step < planting->stack_count - stack && planting->starts[stack + step] <= position;
        stack += fits ? step : 0;
        step = fits ? 2 * step : 1;
    }
    return stack;
}

static void grow_tree(struct grower *grower, size_t tree)
{
    const struct planting *planting = grower->planting;
    const struct row *row = table_at(&planting->rows->all, planting->row_of_tree.items[tree]);
    grower->least = min_period(planting, row);
    grower->walkers.count = 0;
    uint32_t stack = 0;
    for (size_t i = 0; i < planting->rows->profile->shard_count; i++) {
        for (const struct entry_block *block = planting->shards[i].entries[tree].first; block;
             block = block->next) {
            for (const uint32_t *position = block->positions; position < block->positions + block->count;
                 position++) {
                stack = find_stack(planting, stack, *position);
                vector_push(&grower->walkers, (struct walker){*position, stack});
            }
        }
    }
    vector_reserve(&grower->spare, grower->walkers.count);
    bool is_leaf = row->self.samples && row->self.period >= grower->least;
    size_t levels = is_leaf ? SIZE_MAX : MAX(MAX_LEVELS_OF_CALLERS / planting->row_of_tree.count, MIN_LEVELS);
    if (grower->walkers.count)
        vector_push(&grower->branches, (struct branch){0, grower->walkers.count,
                                                       &planting->forest->roots[table_index(row)], levels});
    while (grower->branches.count)
        split(grower, grower->branches.items[--grower->branches.count]);
}

static void grow_trees(void *context, size_t job)
{
    struct planting *planting = context;
    struct grower grower = {planting, &planting->forest->arenas[job]};
    grower.tallies = memory_zeroed(table_count(&planting->forest->functions.all), sizeof *grower.tallies);
    for (size_t tree; (tree = planting->next_tree++) < planting->row_of_tree.count;)
        grow_tree(&grower, tree);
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
        bool heavy = counts.samples && counts.period >= min_period(planting, row);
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
    planting->stack_count = (uint32_t)stacks;
}

void forest_open(struct forest *forest, const struct rows *rows, struct tree_options options)
{
    unsigned shards = rows->profile->shard_count;
    struct planting planting = {forest, rows, options,
                                .shards = memory_zeroed(shards, sizeof *planting.shards)};
    sites_open(&forest->functions, rows->slots, SITE_FUNCTION);
    choose_rows(&planting);
    forest->roots = memory_zeroed(table_count(&rows->all), sizeof(struct tree_node *));
    forest->arena_count = shards;
    forest->arenas = memory_zeroed(forest->arena_count, sizeof *forest->arenas);

    make_room_for_paths(&planting, shards);
    thread_for_each(shards, shards, spell_shard, &planting);
    thread_for_each(shards, shards, grow_trees, &planting);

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
