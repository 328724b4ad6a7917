#include "base/table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct table_slot {
    uint32_t hash;
    uint32_t number; /* the entry's index plus one, or 0 in a free slot */
};

uint64_t table_hash(const void *key, size_t size)
{
    return XXH3_64bits(key, size);
}

/* Returns the key's slot, or the free one where it belongs. */
static struct table_slot *probe(const struct table *table, const void *key, size_t size, uint32_t hash)
{
    size_t mask = table->slot_count - 1;
    for (size_t i = hash & mask;; i = (i + 1) & mask) {
        struct table_slot *slot = &table->slots[i];
        if (!slot->number)
            return slot;
        if (slot->hash != hash)
            continue;
        const void *value = table_at(table, slot->number - 1);
        if (table_key_size(value) == size && memcmp(table_key(table, value), key, size) == 0)
            return slot;
    }
}

static void grow(struct table *table)
{
    size_t count = table->slot_count ? table->slot_count * 2 : 16;
    if (count > UINT32_MAX)
        memory_exhausted(count * sizeof(struct table_slot));
    struct table_slot *slots = memory_large_zeroed(count * sizeof *slots);
    for (size_t old = 0; old < table->slot_count; old++) {
        if (!table->slots[old].number)
            continue;
        size_t i = table->slots[old].hash & (count - 1);
        while (slots[i].number)
            i = (i + 1) & (count - 1);
        slots[i] = table->slots[old];
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
}

void *table_intern_hashed(struct table *table, const void *key, size_t size, uint64_t hash, bool *added)
{
    if (unlikely(table_count(table) * 2 >= table->slot_count))
        grow(table);
    struct table_slot *slot = probe(table, key, size, (uint32_t)hash);
    if (added)
        *added = !slot->number;
    if (slot->number)
        return table_at(table, slot->number - 1);

    struct table_head *head = arena_allocate(&table->arena, sizeof *head + table->value_size + size + 1);
    *head = (struct table_head){(uint32_t)table_count(table), (uint32_t)size};
    char *value = memset(head + 1, 0, table->value_size);
    memcpy(value + table->value_size, key, size);
    value[table->value_size + size] = '\0';
    vector_push(&table->values, value);
    *slot = (struct table_slot){(uint32_t)hash, head->index + 1};
    return value;
}

void *table_intern(struct table *table, const void *key, size_t size, bool *added)
{
    return table_intern_hashed(table, key, size, table_hash(key, size), added);
}

void *table_find(const struct table *table, const void *key, size_t size)
{
    if (!table->slot_count)
        return NULL;
    const struct table_slot *slot = probe(table, key, size, (uint32_t)table_hash(key, size));
    return slot->number ? table_at(table, slot->number - 1) : NULL;
}

const char *table_intern_text(struct table *table, const char *text, size_t length)
{
    return table_key(table, table_intern(table, text, length, NULL));
}

void table_prefetch(const struct table *table, uint64_t hash)
{
    if (table->slot_count)
        __builtin_prefetch(&table->slots[(uint32_t)hash & (table->slot_count - 1)]);
}

void table_prefetch_entry(const struct table *table, uint64_t hash)
{
    const struct table_slot *slot =
        table->slot_count ? &table->slots[(uint32_t)hash & (table->slot_count - 1)] : NULL;
    if (slot && slot->number && slot->hash == (uint32_t)hash) {
        const char *value = table_at(table, slot->number - 1);
        __builtin_prefetch(value - sizeof(struct table_head));
        __builtin_prefetch(value + CACHE_LINE);
    }
}

void table_free(struct table *table)
{
    free(table->slots);
    vector_free(&table->values);
    arena_free(&table->arena);
    *table = (struct table){.value_size = table->value_size};
}
