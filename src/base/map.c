#include "base/map.h"

#include "base/memory.h"

static void grow(struct map *map)
{
    struct map larger = {.slot_count = map->slot_count ? map->slot_count * 2 : 16, .count = map->count};
    larger.slots = memory_zeroed(larger.slot_count, sizeof *larger.slots);
    map_each (slot, map)
        *map_probe(&larger, slot->key) = *slot;
    free(map->slots);
    *map = larger;
}

void map_put(struct map *map, uint64_t key, void *value)
{
    if (map->count * 2 >= map->slot_count)
        grow(map);
    struct map_slot *slot = map_probe(map, key);
    map->count += !slot->value;
    *slot = (struct map_slot){key, value};
}

void map_remove(struct map *map, uint64_t key)
{
    if (!map_get(map, key))
        return;
    size_t mask = map->slot_count - 1;
    size_t hole = (size_t)(map_probe(map, key) - map->slots);
    /* Pull back each later entry whose probe would otherwise stop at the hole. */
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        if (((i - map_home(map, map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

struct map map_copy(const struct map *map)
{
    struct map copy = {memory_resize(NULL, map->slot_count, sizeof *map->slots), map->slot_count, map->count};
    for (size_t i = 0; i < map->slot_count; i++)
        copy.slots[i] = map->slots[i];
    return copy;
}

void *map_intern(struct map *map, uint64_t key, size_t size)
{
    void *value = map_get(map, key);
    if (!value)
        map_put(map, key, value = memory_zeroed(1, size));
    return value;
}

void map_delete(struct map *map, uint64_t key)
{
    free(map_get(map, key));
    map_remove(map, key);
}

void map_delete_all(struct map *map)
{
    map_each (slot, map)
        free(slot->value);
    map_free(map);
}
