#include "view/text/tree_text.h"

#include "view/describe.h"

#define MARGIN "            "
#define OPEN_LEVEL "|          "
#define CLOSED_LEVEL "           "

struct drawing {
    struct buffer *out;
    const struct forest *forest;
    uint64_t total;
    struct buffer indent;
};

static void add_name(const struct drawing *drawing, const struct tree_node *node)
{
    if (node->site == TREE_CUT)
        buffer_text(drawing->out, "[continued under the row of each leaf]");
    else
        describe_function(drawing->out, sites_at(&drawing->forest->functions, node->site));
    buffer_char(drawing->out, '\n');
}

static bool is_only_way(const struct tree_node *nodes, uint64_t weight)
{
    return nodes && !nodes->next && nodes->counts.period == weight;
}

/* Draws a list of nodes whose parent has `weight`. It recurses only where the tree forks. */
static void draw(struct drawing *drawing, const struct tree_node *nodes, uint64_t weight)
{
    struct buffer *out = drawing->out, *indent = &drawing->indent;
    size_t depth = indent->size;
    while (nodes) {
        const struct tree_node *node = nodes;
        buffer_add_bytes(out, buffer_bytes(indent));
        if (!is_only_way(node, weight)) {
            buffer_text(out, OPEN_LEVEL "\n");
            buffer_add_bytes(out, buffer_bytes(indent));
            buffer_format(out, "%c--%.2f%%--", node->next ? '|' : ' ',
                          100.0 * (double)node->counts.period / (double)MAX(drawing->total, 1));
            buffer_text(indent, node->next ? OPEN_LEVEL : CLOSED_LEVEL);
        }
        add_name(drawing, node);
        if (node->next) {
            draw(drawing, node->children, node->counts.period);
            indent->size -= strlen(OPEN_LEVEL);
            nodes = node->next;
            weight = UINT64_MAX;
        } else {
            nodes = node->children;
            weight = node->counts.period;
        }
    }
    indent->size = depth;
}

void tree_text_add(struct buffer *out, const struct forest *forest, const struct row *row, uint64_t weight,
                   uint64_t total)
{
    const struct tree_node *roots = forest->roots[table_index(row)];
    if (!roots)
        return;
    struct drawing drawing = {out, forest, total};
    buffer_text(&drawing.indent, MARGIN);
    if (is_only_way(roots, weight)) {
        buffer_text(out, MARGIN "|\n" MARGIN "---");
        add_name(&drawing, roots);
        buffer_text(&drawing.indent, "   ");
        roots = roots->children;
    }
    draw(&drawing, roots, weight);
    buffer_char(out, '\n');
    buffer_free(&drawing.indent);
}
