/*
 * The order that profiles are written in, and the names that they use. It never depends on the input's order.
 */
#pragma once

#include "base/map.h"
#include "pgo/tree.h"

struct listing {
    node_vector profiles;              /* the functions, or all the contexts; a caller before its callees */
    VECTOR(const struct name *) names; /* sorted */
    struct map numbers;
};

/*
 * Sorts each node's children by location and each line's targets by count. No child can be looked up
 * afterwards.
 */
void listing_open(struct listing *listing, struct tree *tree);
void listing_close(struct listing *listing);

static inline size_t listing_number(const struct listing *listing, const struct name *name)
{
    return (size_t)((const struct name **)map_get(&listing->numbers, (uintptr_t)name) - listing->names.items);
}
