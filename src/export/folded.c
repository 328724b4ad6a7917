#include "export/folded.h"

#include "base/text.h"
#include "profile/call_tree.h"
#include "profile/rewrite.h"

struct folding {
    struct profile *profile;
    const bool *events;
    enum folded_weight weight;
    struct call_tree tree;
    struct buffer out, path; /* the path has a ';' after each name */
};

static bool is_chosen(void *context, struct labels *labels)
{
    return ((const struct folding *)context)->events[labels->event];
}

static void rename_as_text(void *context, uint32_t id, struct function *function)
{
    (void)id;
    const struct folding *folding = context;
    AUTO_BUFFER struct buffer name = {0}, text = {0};
    profile_add_name(&name, function->name, function->object);
    text_add_printable(&text, buffer_terminate(&name));
    for (char *at = buffer_terminate(&text); (at = strchr(at, ';'));)
        *at = ':';
    *function = (struct function){profile_string(folding->profile, buffer_terminate(&text)), ""};
}

static void add_name(struct buffer *out, const struct profile *profile, uint32_t function)
{
    const char *name = profile_function(profile, function)->name;
    buffer_add(out, name, table_key_size(name));
    buffer_char(out, ';');
}

/* Adds the line of walkers whose stacks are equal: the path, and what the first has left. */
static void add_line(struct folding *folding, const struct walker *walkers, size_t count)
{
    struct counts counts = {0};
    for (size_t i = 0; i < count; i++)
        counts_add(&counts, walkers[i].sample->counts);
    uint64_t weight = folding->weight == FOLDED_SAMPLES ? counts.samples : counts.period;
    if (folding->weight == FOLDED_MICROSECONDS)
        weight = MAX(weight / 1000 + (weight % 1000 >= 500), 1);
    struct buffer *out = &folding->out;
    buffer_add_bytes(out, buffer_bytes(&folding->path));
    for (uint32_t position = walkers->position; position < walkers->sample->depth; position--)
        add_name(out, folding->profile, walkers->sample->stack[position]);
    out->data[out->size - 1] = ' ';
    buffer_decimal(out, (int64_t)MIN(weight, INT64_MAX), 0, ' ');
    buffer_char(out, '\n');
}

/* Functions are numbered in order of name, so a walk of the call tree meets the lines in sorted order. */
static bool print_lines(struct folding *folding, const struct output *output, struct error *err)
{
    AUTO_VECTOR tree_node_vector waiting = {0}, children = {0};
    AUTO_VECTOR u64_vector starts = {0}; /* of each waiting node's name in the path */
    vector_push(&waiting, call_tree_add_all(&folding->tree, folding->profile));
    vector_push(&starts, 0);
    while (starts.count) {
        struct tree_node node = waiting.items[--waiting.count];
        folding->path.size = starts.items[--starts.count];
        if (node.depth)
            add_name(&folding->path, folding->profile, node.function);
        uint32_t ending = node.count == 1 ? 1 : call_tree_split(&folding->tree, node, &children);
        if (ending)
            add_line(folding, folding->tree.walkers.items + node.first, ending);
        while (children.count) {
            vector_push(&waiting, children.items[--children.count]);
            vector_push(&starts, folding->path.size);
        }
        if (!output_write_some(output, &folding->out, err))
            return false;
    }
    return output_write(output, &folding->out, err);
}

bool folded_print(struct profile *profile, const bool *events, enum folded_weight weight,
                  const struct output *output, struct error *err)
{
    struct folding folding = {profile, events, weight};
    profile_flatten(profile, (struct flattening){is_chosen, rename_as_text, &folding, .under_comm = true,
                                                 .ends_in_state = true});
    call_tree_open(&folding.tree, profile, true);
    bool printed = print_lines(&folding, output, err);
    call_tree_close(&folding.tree);
    buffer_free(&folding.out);
    buffer_free(&folding.path);
    return printed;
}
