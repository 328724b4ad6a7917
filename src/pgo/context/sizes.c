#include "pgo/context/sizes.h"

static void measure_function(struct tree *sizes, struct subject *subject,
                             const struct subject_function *function)
{
    vector_each (extent, &function->extents) {
        const struct inline_scope *previous = NULL;
        struct node *node = NULL;
        code_each (at, &subject->code, extent->start, extent->end - 1) {
            const struct inline_scope *scope = subject_spot(subject, at).scope;
            if (!scope)
                continue;
            if (scope != previous) {
                previous = scope;
                for (node = tree_child(sizes, &sizes->root, 0, scope->function); scope->caller;
                     scope = scope->caller) {
                    location probe = location_of(subject_probe_index(location_discriminator(scope->call)), 0);
                    node = tree_child(sizes, node, subject->has_probes ? probe : scope->call,
                                      scope->caller->function);
                }
            }
            node->present = true;
            node->total += code_size(&subject->code, at);
        }
    }
}

void sizes_measure(struct tree *sizes, struct subject *subject, const struct probes *probes)
{
    for (size_t i = 0; i < table_count(&subject->functions); i++) {
        const struct subject_function *function = table_at(&subject->functions, i);
        if (function->sampled)
            measure_function(sizes, subject, function);
    }
    /* A copy that was optimised away has probes but no instructions, and costs nothing. */
    vector_each (each, &probes->scopes) {
        const struct probe_scope *scope = *each;
        if (!scope->locations.count)
            continue;
        struct node *node = tree_child(sizes, &sizes->root, 0, scope->function);
        for (; scope->caller; scope = scope->caller)
            node = tree_child(sizes, node, location_of(scope->call, 0), scope->caller->function);
        node->present = true;
    }
}

uint64_t sizes_find(const struct tree *sizes, const struct node *context)
{
    const struct node *nearest = &sizes->root, *measured = NULL;
    for (location call = 0; context->parent; call = context->call, context = context->parent) {
        const struct node *next = tree_find_child(nearest, call, context->function);
        if (!next)
            break;
        nearest = next;
        measured = next->present ? next : measured;
    }
    /*
     * If it was inlined everywhere, any copy will do. If it is only on stacks, llvm-profgen takes the size of
     * whichever function comes first, and choosing otherwise would lead to a very different profile.
     */
    while (!measured && nearest->children.count) {
        nearest = nearest->children.items[0];
        measured = nearest->present ? nearest : NULL;
    }
    return measured ? measured->total : 0;
}
