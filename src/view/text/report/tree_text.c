#include "view/text/report/tree_text.h"

#include "view/describe.h"

#include <math.h>

#define MARGIN "            "
#define OPEN_LEVEL "|          "
#define CLOSED_LEVEL "           "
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
}

void tree_text_close(struct tree_text *text)
{
    call_tree_close(&text->tree);
    vector_free(&text->nodes);
    buffer_free(&text->indent);
}

uint64_t tree_text_min_weight(struct tree_style style, uint64_t total)
{
    double weight = ceil(style.threshold * (double)total);
    return weight < 0x1p64 ? (uint64_t)weight : total;
}

/* Appends a node's children to the nodes. */
static void split(struct tree_text *text, struct tree_node parent)
{
    size_t first = text->nodes.count;
    call_tree_split(&text->tree, parent, &text->nodes);
    if (parent.depth < text->max_depth || text->nodes.count == first)
        return;
    struct tree_node cut = {TREE_CUT, parent.depth + 1};
    while (text->nodes.count > first)
        cut.weight += text->nodes.items[--text->nodes.count].weight;
    vector_push(&text->nodes, cut);
}

static void add_node(struct tree_text *text, struct tree_node node, bool is_only_way, bool is_last)
{
    struct buffer *out = text->out, *indent = &text->indent;
    buffer_add_bytes(out, buffer_bytes(indent));
    if (!is_only_way) {
        buffer_text(out, OPEN_LEVEL "\n");
        buffer_add_bytes(out, buffer_bytes(indent));
        buffer_format(out, "%c--%.2f%%--", is_last ? ' ' : '|',
                      100.0 * (double)node.weight / (double)MAX(text->total, 1));
        buffer_text(indent, is_last ? CLOSED_LEVEL : OPEN_LEVEL);
    } else if (node.depth == 1) {
        buffer_text(out, "|\n" MARGIN "---");
        buffer_text(indent, "   ");
    }
    if (node.function == TREE_CUT)
        buffer_text(out, "[continued under the row of each leaf]");
    else
        describe_function(out, profile_function(text->profile, node.function));
    buffer_char(out, '\n');
}

/* Draws what is under a node. It recurses only where the tree forks. */
static void draw(struct tree_text *text, struct tree_node parent)
{
    size_t indent = text->indent.size, first = text->nodes.count;
    for (split(text, parent); text->nodes.count > first; split(text, parent)) {
        size_t last = text->nodes.count - 1;
        for (size_t i = first; i < last; i++) {
            add_node(text, text->nodes.items[i], false, false);
            draw(text, text->nodes.items[i]);
            text->indent.size -= strlen(OPEN_LEVEL);
        }
        struct tree_node node = text->nodes.items[last];
        add_node(text, node, last == first && node.weight == parent.weight, true);
        parent = node;
        text->nodes.count = first;
    }
    text->indent.size = indent;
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
    draw(text, (struct tree_node){.count = (uint32_t)tree->walkers.count, .weight = weight});
    if (out->size > start)
        buffer_char(out, '\n');
}
