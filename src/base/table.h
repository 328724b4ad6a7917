/*
 * An interning hash table: byte-string keys, each with a value of one fixed size.
 *
 * Entries are numbered in the order they were added, never move and are never removed. An entry is
 * known by the address of its value. One thread at a time may add; any number may read a table that
 * is not changing.
 */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/memory.h"

/* All zeros is an empty table without values. */
struct table {
    size_t value_size;
    struct table_slot *slots;
    size_t slot_count;
    VECTOR(void *) values;
    struct arena arena;
};

#define TABLE_OF(type) ((struct table){.value_size = (sizeof(type) + 7) & ~(size_t)7})

/* Stands just before each value. The key follows the value, with a NUL after it. */
struct table_head {
    uint32_t index, key_size;
};

uint64_t table_hash(const void *key, size_t size);

/* Returns the key's value, which is zeroed if it is new. `added` may be NULL. */
void *table_intern_hashed(struct table *table, const void *key, size_t size, uint64_t hash, bool *added);
void *table_intern(struct table *table, const void *key, size_t size, bool *added);
void *table_find(const struct table *table, const void *key, size_t size);

/* Returns the table's own copy of the text, as a string. */
const char *table_intern_text(struct table *table, const char *text, size_t length);

/*
 * For callers that work on several keys at once: these start to fetch the slot for a hash, and then its
 * entry.
 */
void table_prefetch(const struct table *table, uint64_t hash);
void table_prefetch_entry(const struct table *table, uint64_t hash);

/* Leaves the table empty and ready for use. */
void table_free(struct table *table);

static inline size_t table_count(const struct table *table)
{
    return table->values.count;
}

static inline void *table_at(const struct table *table, size_t index)
{
    return table->values.items[index];
}

static inline uint32_t table_index(const void *value)
{
    return ((const struct table_head *)value)[-1].index;
}

/* The value that was added after this one, or the first after NULL; or else NULL. */
static inline void *table_next(const struct table *table, const void *value)
{
    size_t index = value ? (size_t)table_index(value) + 1 : 0;
    return index < table_count(table) ? table_at(table, index) : NULL;
}

#define table_each(type, value, table) \
    for (__typeof__(type) *value = table_next(table, NULL); value; value = table_next(table, value))

/* Keys are aligned to 8 bytes. */
static inline const void *table_key(const struct table *table, const void *value)
{
    return (const char *)value + table->value_size;
}

static inline size_t table_key_size(const void *value)
{
    return ((const struct table_head *)value)[-1].key_size;
}
