/* A finished profile in the order that it is written in, which never depends on the input's order. */
#pragma once

#include "base/map.h"
#include "pgo/format/summary.h"

struct listing {
    const struct trie *trie;
    struct summary summary;
    node_vector profiles;              /* the functions, or all the contexts; a caller before its callees */
    VECTOR(const struct name *) names; /* sorted */
    struct map numbers;
};

/* Sorts children by location and call targets by count. No child can be looked up afterwards. */
void listing_open(struct listing *listing, struct trie *trie);
void listing_close(struct listing *listing);

static inline size_t listing_number(const struct listing *listing, const struct name *name)
{
    return (size_t)((const struct name **)map_get(&listing->numbers, (uintptr_t)name) - listing->names.items);
}
