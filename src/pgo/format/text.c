/* LLVM's sample profile as text. */
#include "pgo/format/formats.h"

#include <inttypes.h>

void format_location(struct buffer *out, location at)
{
    buffer_decimal(out, location_line(at), 0, ' ');
    if (location_discriminator(at))
        buffer_format(out, ".%" PRIu32, location_discriminator(at));
}

static void add_context(struct buffer *out, const struct node *node)
{
    if (node->parent->parent) {
        add_context(out, node->parent);
        buffer_char(out, ':');
        format_location(out, node->call);
        buffer_text(out, " @ ");
    }
    buffer_text(out, node->function->text);
}

static void add_body(struct buffer *out, const struct trie *trie, const struct node *node, size_t depth)
{
    vector_each (line, &node->lines) {
        buffer_fill(out, ' ', depth);
        format_location(out, line->at);
        buffer_format(out, ": %" PRIu64, line->count);
        vector_each (target, &line->targets)
            buffer_format(out, " %s:%" PRIu64, target->function->text, target->count);
        buffer_char(out, '\n');
    }
    for (size_t i = 0; !trie->has_contexts && i < node->children.count; i++) {
        const struct node *child = node->children.items[i];
        buffer_fill(out, ' ', depth);
        format_location(out, child->call);
        buffer_format(out, ": %s:%" PRIu64 "\n", child->function->text, child->total);
        add_body(out, trie, child, depth + 1);
    }
    if (trie->has_probes)
        buffer_format(out, "%*s!CFGChecksum: %" PRIu64 "\n", (int)depth, "", node->checksum);
    if (node->attributes)
        buffer_format(out, "%*s!Attributes: %" PRIu32 "\n", (int)depth, "", node->attributes);
}

/* These point into the listing, whose order breaks ties. */
static int compare_totals(const void *left, const void *right)
{
    struct node **a = *(struct node * *const *)left, **b = *(struct node * *const *)right;
    return (*a)->total != (*b)->total ? COMPARE((*b)->total, (*a)->total) : COMPARE(a, b);
}

void format_text(const struct listing *listing, struct buffer *out)
{
    const struct trie *trie = listing->trie;
    AUTO_VECTOR VECTOR(struct node **) order = {0};
    vector_each (profile, &listing->profiles)
        vector_push(&order, profile);
    vector_sort(&order, compare_totals);
    vector_each (entry, &order) {
        const struct node *node = **entry;
        buffer_text(out, trie->has_contexts ? "[" : "");
        add_context(out, node);
        buffer_format(out, "%s:%" PRIu64 ":%" PRIu64 "\n", trie->has_contexts ? "]" : "", node->total,
                      node->head);
        add_body(out, trie, node, 1);
    }
}
