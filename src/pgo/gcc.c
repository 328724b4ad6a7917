#include "pgo/gcc.h"

#include "base/text.h"

/* The first releases with each. */
enum {
    WITH_DISCRIMINATORS = 13,
    WITH_COPY_IDS = 16,
    WITH_VERSION_3 = 16,
};

/* From gcc 16, a discriminator has a base, how many iterations an instruction stands for, and a copy's ID. */
#define BASE_MASK 0xffU
#define MULTIPLICITY_SHIFT 8
#define MULTIPLICITY_MASK (0x7fU << MULTIPLICITY_SHIFT)

/* What the file has room for. */
#define DISCRIMINATOR_MASK 0xffffU
#define COLUMN_SHIFT 16

unsigned gcc_version_of(const char *producer)
{
    if (!producer || !text_starts_with(producer, "GNU ") || text_starts_with(producer, "GNU AS "))
        return 0;
    const char *version = strchr(producer + strlen("GNU "), ' ');
    return version ? (unsigned)strtoul(version, NULL, 10) : 0;
}

unsigned gcc_file_version(const struct pgo_binary *binary, const struct pgo_options *options)
{
    if (options->gcov_version)
        return options->gcov_version;
    return binary->gcc_version >= WITH_VERSION_3 ? 3 : 2;
}

bool gcc_has_discriminators(unsigned gcc_version)
{
    return gcc_version >= WITH_DISCRIMINATORS;
}

uint32_t gcc_part_of_line(unsigned gcc_version, uint32_t discriminator, uint32_t column)
{
    if (gcc_has_discriminators(gcc_version))
        return discriminator;
    return column << COLUMN_SHIFT | (discriminator & DISCRIMINATOR_MASK);
}

uint32_t gcc_discriminator(unsigned gcc_version, uint32_t written)
{
    if (gcc_version >= WITH_COPY_IDS)
        return written & ~MULTIPLICITY_MASK;
    return gcc_has_discriminators(gcc_version) ? written & DISCRIMINATOR_MASK : written;
}

uint32_t gcc_multiplicity(unsigned gcc_version, uint32_t written)
{
    return gcc_version >= WITH_COPY_IDS ? MAX((written & MULTIPLICITY_MASK) >> MULTIPLICITY_SHIFT, 1) : 1;
}

/* Debug information names constructors and destructors C4 and D4, and their symbols have another digit. */
static bool is_unified(const char *name, size_t at)
{
    return name[at] == '4' && text_starts_with(name, "_Z") && (name[at - 1] == 'C' || name[at - 1] == 'D');
}

bool gcc_names_match(const char *described, const char *symbol)
{
    size_t at = 0;
    while (described[at] && described[at] == symbol[at])
        at++;
    if (is_unified(described, at) && (symbol[at] == '1' || symbol[at] == '2'))
        return text_equal(described + at + 1, symbol + at + 1);
    return described[at] == symbol[at];
}

static location without_copy_id(location at)
{
    return location_of(location_line(at), location_discriminator(at) & BASE_MASK);
}

static void sum_copies_of_lines(struct node *node)
{
    struct node copies = {.lines = node->lines};
    node->lines = (line_vector){0};
    vector_each (line, &copies.lines)
        line->at = without_copy_id(line->at);
    node_merge(node, &copies);
    node_clear(&copies);
}

/* Code that was unrolled or otherwise copied ran as often as all its copies together. */
static void sum_copies(struct trie *trie)
{
    AUTO_VECTOR node_vector nodes = trie_list(trie);
    for (size_t i = nodes.count; i--;) {
        struct node *node = nodes.items[i], *parent = node->parent;
        sum_copies_of_lines(node);
        if (node->call != without_copy_id(node->call)) {
            trie_detach(node);
            trie_graft(parent, without_copy_id(node->call), node);
        }
    }
}

/* Adds a node's counts, and those of all that was inlined into it, to another's. */
static void add_tree(struct trie *trie, struct node *into, const struct node *from)
{
    node_merge(into, from);
    vector_each (child, &from->children)
        add_tree(trie, trie_child(trie, into, (*child)->call, (*child)->function), *child);
}

/*
 * gcc splits a ".part" off a function, and may inline it again. That looks like a call from the function's
 * first line to itself, which a build with a profile does not have.
 */
static void join_parts(struct trie *trie)
{
    AUTO_VECTOR node_vector nodes = trie_list(trie);
    for (size_t i = nodes.count; i--;) {
        struct node *part = nodes.items[i], *whole = part->parent;
        if (part->function != whole->function || location_line(part->call))
            continue;
        trie_detach(part);
        /* The whole's total has it already, and a line that is in both keeps the greater count. */
        part->total = 0;
        vector_each (line, &part->lines) {
            uint64_t own = node_line(whole, line->at)->count;
            line->count -= MIN(line->count, own);
        }
        add_tree(trie, whole, part);
    }
}

/*
 * Before version 16, gcc loses the counts of a call that the trained build inlined, unless its early inliner
 * does so too. So a function that ran only where it was inlined also gets a profile of its own.
 */
static void add_inlined_functions(struct trie *trie)
{
    CLEANUP(trie_free) struct trie sums = {0};
    AUTO_VECTOR node_vector nodes = trie_list(trie);
    vector_each (each, &nodes) {
        const struct node *node = *each, *own = trie_find_child(&trie->root, 0, node->function);
        if (node == own || !node->total || (own && own->head))
            continue;
        add_tree(&sums, trie_child(&sums, &sums.root, 0, node->function), node);
    }
    vector_each (sum, &sums.root.children)
        add_tree(trie, trie_child(trie, &trie->root, 0, (*sum)->function), *sum);
}

/* The counts of the parts of one line. */
struct line_spread {
    location at;
    uint64_t least, most;
};

typedef VECTOR(struct line_spread) spread_vector;

static bool is_even(const struct line_spread *spread)
{
    return spread->least >= spread->most - spread->most / 16;
}

/* A burst may begin or end between two places that always run together. */
static bool are_alike(uint64_t a, uint64_t b)
{
    return MAX(a, b) - MIN(a, b) <= MAX(a, b) / 50 + 1;
}

/* Whether gcc will have a count for the hottest block of a line from somewhere else. */
static bool has_witness(const struct line_spread *line, const spread_vector *lines, uint64_t head)
{
    vector_each (other, lines)
        if (is_even(other) && are_alike(other->most, line->most))
            return true;
    return are_alike(head, line->most);
}

/*
 * gcc 12 gives a line's one count to each of its blocks, so `if (rare) call();` would always call. But it
 * raises a block to the count of any other line in it, and to what flows in. So where the parts of a line
 * differ, the least of them is the count from which it finds the rest.
 */
static void join_columns(struct node *node)
{
    struct node parts = {.lines = node->lines};
    AUTO_VECTOR spread_vector lines = {0};
    vector_each (part, &parts.lines) {
        part->at = location_of(location_line(part->at), 0);
        if (!lines.count || vector_last(&lines)->at != part->at)
            vector_push(&lines, (struct line_spread){part->at, part->count});
        struct line_spread *line = vector_last(&lines);
        line->least = MIN(line->least, part->count);
        line->most = MAX(line->most, part->count);
    }
    node->lines = (line_vector){0};
    node_merge(node, &parts);
    node_clear(&parts);
    vector_each (line, &lines) {
        bool takes_least = !is_even(line) && has_witness(line, &lines, node->head);
        node_line(node, line->at)->count = takes_least ? line->least : line->most;
    }
}

/* The earliest of a function's own lines that is in its entry block, yet counts far more than that. */
static struct line *find_hot_entry_line(struct pgo_binary *binary, const struct func_range *func,
                                        const struct node *node)
{
    struct line *first = NULL;
    code_each (at, &binary->code, func->start, func->end - 1) {
        struct debug_loc loc = binary_debug_loc(binary, at);
        struct line *line = NULL;
        if (loc.scope && !loc.scope->caller)
            line = node_find_line(node, location_of(location_line(loc.at), 0));
        if (line && line->count - line->count / 4 > node->head && (!first || line < first))
            first = line;
        enum instruction_kind kind = code_kind(&binary->code, at);
        if (kind != INSTRUCTION_PLAIN && kind != INSTRUCTION_CALL)
            break;
    }
    return first;
}

/*
 * Without discriminators, the start of a `for` loop gets the count of its test. If that is in the entry
 * block, gcc scales the whole function down until the block fits the head count, and the loop turns cold. So
 * the line gets the head count, and gcc infers that of the test from the loop's body.
 */
static void cool_entry_blocks(struct trie *trie, struct pgo_binary *binary)
{
    vector_each (func, &binary->func_ranges) {
        const struct name *name = func->function->sampled ? binary_callee(binary, func->start) : NULL;
        const struct node *node = name ? trie_find_child(&trie->root, 0, name) : NULL;
        struct line *line = node ? find_hot_entry_line(binary, func, node) : NULL;
        if (line)
            line->count = node->head;
    }
}

/* Where it was inlined, a count is enough to make gcc inline it again. The rest is found by the old name. */
static void add_variant(struct trie *trie, const struct node *node, const struct name *variant)
{
    if (trie_find_child(node->parent, node->call, variant))
        return;
    struct node *twin = trie_child(trie, node->parent, node->call, variant);
    twin->present = true;
    if (node->parent == &trie->root)
        add_tree(trie, twin, node);
    else
        node_line(twin, 0)->count = node->head;
}

/* Before version 16, gcc knows a constructor or destructor that it has not yet inlined only by its symbol. */
static void add_constructor_variants(struct trie *trie, struct names *names)
{
    AUTO_VECTOR node_vector nodes = trie_list(trie);
    for (size_t i = nodes.count; i--;) {
        const struct node *node = nodes.items[i];
        AUTO_FREE char *name = memory_string(node->function->text);
        for (size_t at = 0; node->total && name[at]; at++) {
            if (!is_unified(name, at))
                continue;
            for (name[at] = '1'; name[at] <= '2'; name[at]++)
                add_variant(trie, node, names_intern(names, name, strlen(name)));
            name[at] = '4';
        }
    }
}

void gcc_reshape(struct trie *trie, struct pgo_binary *binary, const struct pgo_options *options)
{
    if (!gcc_has_discriminators(binary->gcc_version)) {
        vector_each (node, &trie->all)
            join_columns(*node);
        cool_entry_blocks(trie, binary);
    }
    if (binary->gcc_version >= WITH_COPY_IDS)
        sum_copies(trie);
    join_parts(trie);
    if (gcc_file_version(binary, options) == 2) {
        trie_count_inlined_calls(trie);
        add_inlined_functions(trie);
        add_constructor_variants(trie, &binary->names);
    }
    /* gcc takes a function whose entry counts 0 for one that never ran, whatever its lines count. */
    vector_each (function, &trie->root.children)
        (*function)->head = node_entries(*function);
}
