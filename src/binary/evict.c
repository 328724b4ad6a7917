#include "binary/evict.h"

#include "binary/borrow.h"

size_t evict_held_size(struct object *object)
{
    WITH_LOCK(&object->lock);
    return object->identity.kind == OBJECT_FILE && object->image ? object->image->size : 0;
}

/* Appends the symbol around an offset, with offsets for its bounds. */
static void find_symbol(struct object *reader, uint64_t offset, struct map *seen, symbol_table *out)
{
    uint64_t into = 0;
    const struct symbol *symbol = object_symbol(reader, offset, &into);
    if (!symbol || map_get(seen, (uintptr_t)symbol))
        return;
    map_put(seen, (uintptr_t)symbol, seen);
    vector_push(out, *symbol);
    vector_last(out)->start = offset - into;
    vector_last(out)->end = offset - into + (symbol->end - symbol->start);
}

/* It reads through a borrower, so that the symbol tables go when that does, and no worker waits. */
static void store_names(struct object *object, bool with_sources)
{
    if (!object->expected.count)
        return;
    struct objects *borrower = objects_new(&object->set->search, object->set->warnings);
    borrow_from(borrower, object->set);
    struct object *reader = objects_intern(borrower, &object->identity, 0);
    /* With any of these it would look for no others. */
    map_free(&reader->stored_sources);
    AUTO_VECTOR symbol_table symbols = {0};
    CLEANUP(map_free) struct map seen = {0};
    map_each (slot, &object->expected) {
        if (!symbols_find(&object->stored_symbols, slot->key))
            find_symbol(reader, slot->key, &seen, &symbols);
        bool wants_source = with_sources && !map_get(&object->stored_sources, slot->key);
        const struct source_chain *source = wants_source ? object_source(reader, slot->key) : NULL;
        if (source)
            object_store_source(object, slot->key, source->places, source->count);
    }
    object_add_symbols(object, &symbols);
    map_free(&object->expected);
    objects_free(borrower);
}

void evict_object(struct object *object, uint64_t epoch, bool with_sources)
{
    store_names(object, with_sources);
    /* Whoever maps it again interns it first, and then asks under this lock whether it has its binary. */
    WITH_LOCK(&object->lock);
    if (object->last_mapped < epoch)
        object_close_files(object);
}

void evict_prepare_loan(struct object *object, bool with_sources)
{
    if (!object->expected.count || !evict_held_size(object))
        return;
    /* It may be deleted while it is lent, and then the borrower needs room for a copy. */
    bool is_crowded = object->set->copied_bytes > object->set->max_copied_bytes / 2;
    if (object->stored_symbols.count || is_crowded || borrow_needs_copy(object))
        store_names(object, with_sources);
}
