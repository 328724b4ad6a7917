#include "view/text/report/tree_text.h"

#include "base/text.h"
#include "view/describe.h"

#include <inttypes.h>
#include <math.h>

#define MARGIN "            "
#define OPEN_LEVEL "|          "
#define CLOSED_LEVEL "           "
#define FLAT_MARGIN "                "
#define FETCH_AHEAD 12

/*
 * Every function of a stack has a tree that repeats the rest of it, which comes to the square of its depth.
 * So the trees of callers share this many levels. Each may still be as deep as perf's.
 */
#define MAX_LEVELS_OF_CALLERS (1 << 18)
#define MIN_LEVELS 128

/* Stands in for the levels that a caller's tree leaves to the rows of its leaves. */
#define TREE_CUT NO_ID

void tree_text_open(struct tree_text *text, const struct profile *profile, const struct projection *sites,
                    struct tree_style style)
{
    *text = (struct tree_text){profile, sites, style};
    call_tree_open(&text->tree, profile, style.callers_first);
    text->tree.heaviest_first = true;
    if (style.key != TREE_BY_FUNCTION)
        text->locations = call_tree_by_location(&text->tree, profile);
}

void tree_text_close(struct tree_text *text)
{
    call_tree_close(&text->tree);
    vector_free(&text->nodes);
    buffer_free(&text->indent);
    free(text->locations);
}

static uint64_t least_weight(double share, uint64_t total)
{
    double weight = ceil(share * (double)total);
    return weight < 0x1p64 ? (uint64_t)weight : total;
}

uint64_t tree_text_min_weight(struct tree_style style, uint64_t total)
{
    return style.mode == TREE_FRACTAL ? 0 : least_weight(style.threshold, total);
}

static void add_frame(const struct tree_text *text, uint32_t number)
{
    if (!text->locations) {
        describe_function(text->out, profile_function(text->profile, number));
        return;
    }
    const struct location *location = &text->profile->locations.items[text->locations[number]];
    struct call call = profile_leaf_call(text->profile, location);
    struct function function = *profile_function(text->profile, location->function);
    bool is_inlined = function.inlined;
    function.inlined = false;
    describe_function(text->out, &function);
    if (call.file) {
        buffer_char(text->out, ' ');
        text_add_printable(text->out, text_base_name(call.file));
        buffer_format(text->out, ":%" PRIu32, call.line);
    } else if (function.name && location->object) {
        buffer_format(text->out, "+%" PRIu64, location->into_function);
    }
    buffer_text(text->out, is_inlined ? " (inlined)" : "");
}

static void add_value(const struct tree_text *text, struct counts counts, uint64_t total)
{
    if (text->style.value == TREE_PERCENT)
        buffer_format(text->out, "%.2f%%", 100.0 * (double)counts.period / (double)MAX(total, 1));
    else
        buffer_format(text->out, "%" PRIu64,
                      text->style.value == TREE_COUNT ? counts.samples : counts.period);
}

/* Samples take a walk to count, so that is done only if they are shown. */
static struct counts counts_of(const struct tree_text *text, struct tree_node node)
{
    return text->style.value == TREE_COUNT ? call_tree_counts(&text->tree, node)
                                           : (struct counts){0, node.weight};
}

/* What comes after a node. */
struct fork {
    size_t first, end; /* the nodes to draw */
    bool is_only_way;
    bool has_more;      /* after those, though it may not be drawn */
    uint64_t total;     /* that shares are of */
    struct counts rest; /* which a fractal shows in place of the others */
};

static void cut_children(struct tree_text *text, size_t first, uint32_t depth)
{
    struct tree_node cut = {TREE_CUT, depth, text->nodes.items[first].first};
    while (text->nodes.count > first) {
        struct tree_node child = text->nodes.items[--text->nodes.count];
        cut.count += child.count;
        cut.weight += child.weight;
    }
    vector_push(&text->nodes, cut);
}

static struct counts sum_nodes(const struct tree_text *text, size_t first, size_t end)
{
    struct counts sum = {0};
    for (size_t i = first; i < end; i++)
        counts_add(&sum, counts_of(text, text->nodes.items[i]));
    return sum;
}

/* Appends a node's children to the nodes. As in perf, the first fork of a fractal has shares of the row. */
static struct fork split(struct tree_text *text, struct tree_node parent, bool is_first_fork)
{
    struct fork fork = {text->nodes.count, text->nodes.count, .total = text->total};
    if (parent.function != TREE_CUT)
        call_tree_split(&text->tree, parent, &text->nodes);
    if (text->nodes.count == fork.first)
        return fork;
    if (parent.depth >= text->max_depth)
        cut_children(text, fork.first, parent.depth + 1);
    fork.is_only_way =
        text->nodes.count == fork.first + 1 && text->nodes.items[fork.first].weight == parent.weight;
    fork.end = text->nodes.count;
    if (text->style.print_limit)
        fork.end = fork.first + MIN(fork.end - fork.first, text->style.print_limit);
    fork.has_more = fork.end < text->nodes.count;
    if (text->style.mode != TREE_FRACTAL || fork.is_only_way)
        return fork;
    struct counts onward = sum_nodes(text, fork.first, text->nodes.count);
    while (fork.end > fork.first &&
           text->nodes.items[fork.end - 1].weight < least_weight(text->style.threshold, onward.period))
        fork.end--;
    struct counts drawn = sum_nodes(text, fork.first, fork.end);
    fork.total = is_first_fork ? parent.weight : onward.period;
    fork.rest = (struct counts){onward.samples - drawn.samples, drawn.period ? fork.total - drawn.period : 0};
    fork.has_more = fork.rest.period;
    return fork;
}

static void add_branch(struct tree_text *text, struct counts counts, uint64_t total, bool is_last)
{
    buffer_add_bytes(text->out, buffer_bytes(&text->indent));
    buffer_text(text->out, is_last ? " --" : "|--");
    add_value(text, counts, total);
    buffer_text(text->out, "--");
}

static void add_node(struct tree_text *text, struct tree_node node, const struct fork *fork, bool is_last)
{
    struct buffer *out = text->out, *indent = &text->indent;
    buffer_add_bytes(out, buffer_bytes(indent));
    if (!fork->is_only_way) {
        buffer_text(out, OPEN_LEVEL "\n");
        add_branch(text, counts_of(text, node), fork->total, is_last);
        buffer_text(indent, is_last ? CLOSED_LEVEL : OPEN_LEVEL);
    } else if (node.depth == 1) {
        buffer_text(out, "|\n" MARGIN "---");
        buffer_text(indent, "   ");
    }
    if (node.function == TREE_CUT)
        buffer_text(out, "[continued under the row of each leaf]");
    else
        add_frame(text, node.function);
    buffer_char(out, '\n');
}

/* Draws what is under a node. It recurses only where the tree forks. */
static void draw(struct tree_text *text, struct tree_node parent)
{
    size_t indent = text->indent.size, first = text->nodes.count;
    for (bool is_first_fork = !parent.depth;; text->nodes.count = first) {
        struct fork fork = split(text, parent, is_first_fork);
        is_first_fork &= fork.is_only_way;
        bool goes_on = fork.end > fork.first && !fork.has_more;
        for (size_t i = fork.first; i < fork.end - goes_on; i++) {
            add_node(text, text->nodes.items[i], &fork, false);
            draw(text, text->nodes.items[i]);
            text->indent.size -= strlen(OPEN_LEVEL);
        }
        if (text->style.value == TREE_COUNT ? fork.rest.samples && fork.rest.period : fork.rest.period) {
            add_branch(text, fork.rest, fork.total, true);
            buffer_text(text->out, "[...]\n");
        }
        if (!goes_on)
            break;
        parent = text->nodes.items[fork.end - 1];
        add_node(text, parent, &fork, true);
    }
    text->nodes.count = first;
    text->indent.size = indent;
}

/* The stacks that end in one node. */
struct chain {
    const struct profile_sample *sample; /* one of them */
    uint32_t depth;
    size_t index;
    struct counts own, all; /* the latter has the stacks that go on from there too */
};

typedef VECTOR(struct chain) chain_vector;

static int compare_chains(const void *left, const void *right)
{
    const struct chain *a = left, *b = right;
    return a->own.period != b->own.period ? COMPARE(b->own.period, a->own.period)
                                          : COMPARE(a->index, b->index);
}

static void find_chains(struct tree_text *text, struct tree_node root, chain_vector *chains)
{
    struct call_tree *tree = &text->tree;
    vector_push(&text->nodes, root);
    for (size_t i = 0; i < text->nodes.count; i++) {
        struct tree_node node = text->nodes.items[i];
        struct chain chain = {.depth = node.depth, .index = i};
        uint32_t staying = call_tree_split(tree, node, &text->nodes);
        for (uint32_t k = 0; k < staying; k++) {
            const struct walker *walker = &tree->walkers.items[node.first + k];
            if (call_tree_has_ended(tree, walker)) {
                chain.sample = walker->sample;
                counts_add(&chain.own, walker->sample->counts);
            }
        }
        if (!chain.depth || !chain.own.period || chain.own.period < tree->min_weight)
            continue;
        chain.all = counts_of(text, node);
        vector_push(chains, chain);
    }
    text->nodes.count = 0;
}

static void add_frame_of_chain(const struct tree_text *text, const struct chain *chain, uint32_t step)
{
    const struct profile_sample *sample = chain->sample;
    uint32_t position =
        text->style.callers_first ? chain->depth - 1 - step : sample->depth - chain->depth + step;
    add_frame(text, text->tree.functions[sample->stack[position]]);
}

static void add_flat(const struct tree_text *text, const struct chain *chain)
{
    buffer_text(text->out, CLOSED_LEVEL);
    add_value(text, chain->all, text->total);
    for (uint32_t step = 0; step < chain->depth; step++) {
        buffer_text(text->out, "\n" FLAT_MARGIN);
        add_frame_of_chain(text, chain, step);
    }
    buffer_text(text->out, "\n\n");
}

static void add_folded(const struct tree_text *text, const struct chain *chain)
{
    const char *separator = text->style.separator ? text->style.separator : ";";
    add_value(text, chain->own, text->total);
    for (uint32_t step = 0; step < chain->depth; step++) {
        buffer_text(text->out, step ? separator : " ");
        size_t start = text->out->size;
        add_frame_of_chain(text, chain, step);
        text_replace_separator(text->out, start, separator, text->style.separator ? '.' : ':');
    }
    buffer_char(text->out, '\n');
}

static void add_chains(struct tree_text *text, struct tree_node root)
{
    AUTO_VECTOR chain_vector chains = {0};
    find_chains(text, root, &chains);
    vector_sort(&chains, compare_chains);
    if (text->style.print_limit)
        chains.count = MIN(chains.count, text->style.print_limit);
    vector_each (chain, &chains)
        (text->style.mode == TREE_FLAT ? add_flat : add_folded)(text, chain);
}

/* As in perf, a row's own samples show their whole stack, and others start where they first meet the row. */
static uint32_t steps_to_row(const struct tree_text *text, const struct profile_sample *sample, uint32_t site)
{
    const uint32_t *sites = text->sites->of_leaf;
    uint32_t steps = 0;
    if (sites[sample->leaf] == site)
        return 0;
    while (sites[sample->stack[text->style.callers_first ? sample->depth - 1 - steps : steps]] != site)
        steps++;
    return steps;
}

void tree_text_add(struct tree_text *text, struct buffer *out, const struct row *row, uint64_t weight,
                   uint64_t total, size_t tree_count)
{
    struct call_tree *tree = &text->tree;
    tree->min_weight = tree_text_min_weight(text->style, total);
    if (weight < tree->min_weight)
        return;
    tree->walkers.count = 0;
    struct cursor list = cursor_over(buffer_bytes(&row->samples));
    for (uint32_t index = NO_ID; rows_next_sample(&list, &index);)
        vector_push(&tree->walkers, (struct walker){text->profile->samples.items[index]});
    vector_each (walker, &tree->walkers) {
        const char *later =
            (const char *)walker[MIN(FETCH_AHEAD, vector_last(&tree->walkers) - walker)].sample;
        __builtin_prefetch(later);
        __builtin_prefetch(later + CACHE_LINE);
        *walker = call_tree_walker(tree, walker->sample, steps_to_row(text, walker->sample, row->site));
    }
    bool is_leaf = row->self.samples && row->self.period >= tree->min_weight;
    text->max_depth = is_leaf ? SIZE_MAX : MAX(MAX_LEVELS_OF_CALLERS / MAX(tree_count, 1), MIN_LEVELS);
    text->out = out;
    text->total = total;
    text->indent.size = 0;
    buffer_text(&text->indent, MARGIN);
    size_t start = out->size;
    struct tree_node root = {.count = (uint32_t)tree->walkers.count, .weight = weight};
    if (text->style.mode == TREE_FLAT || text->style.mode == TREE_FOLDED) {
        add_chains(text, root);
        return;
    }
    draw(text, root);
    if (out->size > start)
        buffer_char(out, '\n');
}
