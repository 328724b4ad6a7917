/*
 * Tarjan's algorithm finds the cycles of the call graph. Within one, the hottest calls that form a spanning
 * tree decide who comes first.
 */
#include "pgo/context/call_order.h"

struct call_edge {
    struct vertex *from, *to;
    uint64_t weight;
    size_t order;
    bool spans;
};

typedef VECTOR(struct call_edge *) call_vector;

struct vertex {
    const struct name *name;
    call_vector calls; /* by the callee's name */
    size_t next_call;
    size_t number, lowest; /* 0 until it is reached */
    size_t cycle;          /* 0 until it has one */
    struct vertex *group;  /* for the spanning tree */
    size_t callers;        /* in the spanning tree, not yet placed */
    bool placed;
};

typedef VECTOR(struct vertex *) vertex_vector;

struct graph {
    struct table vertices, calls;
    size_t reached, cycles;
    vertex_vector open;
    name_vector *out; /* built backwards */
};

static struct vertex *vertex_of(struct graph *graph, const struct name *name)
{
    struct vertex *vertex = table_intern(&graph->vertices, &name, sizeof name, NULL);
    vertex->name = name;
    return vertex;
}

static void build(struct graph *graph, const struct tree *tree, uint64_t cold)
{
    node_vector nodes = {0};
    tree_list(tree, &nodes);
    vector_each (each, &nodes) {
        const struct node *node = *each;
        struct vertex *ends[] = {NULL, vertex_of(graph, node->function)};
        if (node->parent == &tree->root)
            continue;
        ends[0] = vertex_of(graph, node->parent->function);
        struct call_edge *call = table_intern(&graph->calls, ends, sizeof ends, NULL);
        uint64_t weight = node->present && node->parent->present ? node_calls(node) : 0;
        *call = (struct call_edge){ends[0], ends[1], saturating_add(call->weight, weight)};
    }
    vector_free(&nodes);
    for (size_t i = 0; i < table_count(&graph->calls); i++) {
        struct call_edge *call = table_at(&graph->calls, i);
        if (!cold || call->weight > cold)
            vector_push(&call->from->calls, call);
    }
}

static int compare_vertices(const void *left, const void *right)
{
    return strcmp((*(struct vertex *const *)left)->name->text, (*(struct vertex *const *)right)->name->text);
}

static int compare_callees(const void *left, const void *right)
{
    return compare_vertices(&(*(struct call_edge *const *)left)->to,
                            &(*(struct call_edge *const *)right)->to);
}

static int compare_weights(const void *left, const void *right)
{
    const struct call_edge *a = *(struct call_edge *const *)left, *b = *(struct call_edge *const *)right;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight) : COMPARE(a->order, b->order);
}

static struct vertex *group_of(struct vertex *vertex)
{
    while (vertex->group != vertex)
        vertex = vertex->group = vertex->group->group;
    return vertex;
}

/* Lists the calls within a cycle, the hottest first, and marks those of the spanning tree. */
static void span(const vertex_vector *members, call_vector *calls)
{
    vector_each (member, members) {
        (*member)->group = *member;
        vector_each (call, &(*member)->calls) {
            (*call)->order = calls->count;
            if ((*call)->to->cycle == (*member)->cycle)
                vector_push(calls, *call);
        }
    }
    vector_sort(calls, compare_weights);
    vector_each (call, calls) {
        struct vertex *from = group_of((*call)->from), *to = group_of((*call)->to);
        (*call)->spans = from != to;
        (*call)->to->callers += from != to;
        from->group = to;
    }
}

/* Closes the cycle that `first` began. */
static void place_cycle(struct graph *graph, struct vertex *first)
{
    vertex_vector members = {0}, order = {0};
    graph->cycles++;
    while (!first->cycle) {
        vector_push(&members, graph->open.items[--graph->open.count]);
        (*vector_last(&members))->cycle = graph->cycles;
    }
    call_vector calls = {0};
    span(&members, &calls);
    vector_each (call, &calls) {
        struct vertex *from = (*call)->from;
        if (!from->callers && !from->placed)
            vector_push(&order, from);
        from->placed |= !from->callers;
    }
    if (!calls.count)
        vector_push(&order, first);
    for (size_t i = 0; i < order.count; i++)
        vector_each (call, &order.items[i]->calls)
            if ((*call)->spans && !--(*call)->to->callers)
                vector_push(&order, (*call)->to);
    for (size_t i = order.count; i--;)
        vector_push(graph->out, order.items[i]->name);
    vector_free(&calls);
    vector_free(&order);
    vector_free(&members);
}

static void reach(struct graph *graph, vertex_vector *path, struct vertex *vertex)
{
    vertex->number = vertex->lowest = ++graph->reached;
    vector_sort(&vertex->calls, compare_callees);
    vector_push(&graph->open, vertex);
    vector_push(path, vertex);
}

static void search(struct graph *graph, struct vertex *start)
{
    vertex_vector path = {0};
    for (reach(graph, &path, start); path.count;) {
        struct vertex *vertex = *vector_last(&path);
        if (vertex->next_call == vertex->calls.count) {
            path.count--;
            if (vertex->lowest == vertex->number)
                place_cycle(graph, vertex);
            continue;
        }
        struct vertex *callee = vertex->calls.items[vertex->next_call]->to;
        if (!callee->number) {
            reach(graph, &path, callee);
            continue;
        }
        vertex->next_call++;
        if (!callee->cycle)
            vertex->lowest = MIN(vertex->lowest, callee->lowest);
    }
    vector_free(&path);
}

void call_order_find(const struct tree *tree, uint64_t cold, name_vector *out)
{
    struct graph graph = {TABLE_OF(struct vertex), TABLE_OF(struct call_edge), .out = out};
    build(&graph, tree, cold);
    vertex_vector all = {0};
    for (size_t i = 0; i < table_count(&graph.vertices); i++)
        vector_push(&all, table_at(&graph.vertices, i));
    vector_sort(&all, compare_vertices);
    vector_each (vertex, &all)
        if (!(*vertex)->number)
            search(&graph, *vertex);
    for (size_t i = 0; i < out->count / 2; i++) {
        const struct name *name = out->items[i];
        out->items[i] = out->items[out->count - 1 - i];
        out->items[out->count - 1 - i] = name;
    }
    vector_each (vertex, &all)
        vector_free(&(*vertex)->calls);
    vector_free(&all);
    vector_free(&graph.open);
    table_free(&graph.vertices);
    table_free(&graph.calls);
}
