/*
 * Tarjan's algorithm finds the call graph's strongly connected components, here called cycles. Within one,
 * the hottest calls that form a spanning tree decide who comes first.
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
    node_vector contexts;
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
    function_vector order;
};

static struct vertex *vertex_of(struct graph *graph, const struct name *name)
{
    struct vertex *vertex = table_intern(&graph->vertices, &name, sizeof name, NULL);
    vertex->name = name;
    return vertex;
}

static void build(struct graph *graph, const struct trie *trie, uint64_t cold)
{
    AUTO_VECTOR node_vector nodes = trie_list(trie);
    vector_each (each, &nodes) {
        struct node *node = *each;
        struct vertex *ends[] = {NULL, vertex_of(graph, node->function)};
        if (node->present)
            vector_push(&ends[1]->contexts, node);
        if (node->parent == &trie->root)
            continue;
        ends[0] = vertex_of(graph, node->parent->function);
        struct call_edge *call = table_intern(&graph->calls, ends, sizeof ends, NULL);
        uint64_t weight = node->present && node->parent->present ? node_calls(node) : 0;
        *call = (struct call_edge){ends[0], ends[1], saturating_add(call->weight, weight)};
    }
    table_each (struct call_edge, call, &graph->calls)
        if (!cold || call->weight > cold)
            vector_push(&call->from->calls, call);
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
    AUTO_VECTOR vertex_vector members = {0}, order = {0};
    graph->cycles++;
    while (!first->cycle) {
        vector_push(&members, graph->open.items[--graph->open.count]);
        (*vector_last(&members))->cycle = graph->cycles;
    }
    AUTO_VECTOR call_vector calls = {0};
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
        if (order.items[i]->contexts.count)
            vector_push(&graph->order, order.items[i]->contexts);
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
    AUTO_VECTOR vertex_vector path = {0};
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
}

function_vector call_order_bottom_up(const struct trie *trie, uint64_t cold)
{
    struct graph graph = {TABLE_OF(struct vertex), TABLE_OF(struct call_edge)};
    build(&graph, trie, cold);
    AUTO_VECTOR vertex_vector all = {0};
    table_each (struct vertex, vertex, &graph.vertices)
        vector_push(&all, vertex);
    vector_sort(&all, compare_vertices);
    vector_each (vertex, &all)
        if (!(*vertex)->number)
            search(&graph, *vertex);
    vector_each (vertex, &all)
        vector_free(&(*vertex)->calls);
    vector_free(&graph.open);
    table_free(&graph.vertices);
    table_free(&graph.calls);
    return graph.order;
}
