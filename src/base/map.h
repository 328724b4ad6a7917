/* A hash map from integers to pointers, with removal. One writer, or any number of readers. */
#pragma once

#include "base/macros.h"

struct map_slot {
    uint64_t key;
    void *value; /* NULL in a free slot */
};

/* All zeros is an empty map. */
struct map {
    struct map_slot *slots;
    size_t slot_count, count;
};

static inline size_t map_home(const struct map *map, uint64_t key)
{
    return (hash_u64(key) >> 32) & (map->slot_count - 1);
}

/* Returns the key's slot, or the free one where it belongs. The map must have slots. */
static inline struct map_slot *map_probe(const struct map *map, uint64_t key)
{
    size_t i = map_home(map, key);
    while (map->slots[i].value && map->slots[i].key != key)
        i = (i + 1) & (map->slot_count - 1);
    return &map->slots[i];
}

static inline void *map_get(const struct map *map, uint64_t key)
{
    return map->slot_count ? map_probe(map, key)->value : NULL;
}

/* `value` must not be NULL. */
void map_put(struct map *map, uint64_t key, void *value);
void map_remove(struct map *map, uint64_t key);
void map_free(struct map *map);

/* For a walk that removes entries from the original. The values are shared. */
struct map map_copy(const struct map *map);

/* For values that the map owns: one is added as `size` zeros if need be, and removed with free(). */
void *map_intern(struct map *map, uint64_t key, size_t size);
void map_delete(struct map *map, uint64_t key);
void map_delete_all(struct map *map);

#define map_each(slot, map)                                                                             \
    for (struct map_slot *slot = (map)->slots; slot && slot < (map)->slots + (map)->slot_count; slot++) \
        if (slot->value)
