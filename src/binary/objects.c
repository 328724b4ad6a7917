/* The set of objects, and what each knows without opening a file. */
#include "binary/object.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/borrow.h"
#include "binary/rules/jit_code.h"

#include <inttypes.h>
#include <stdio.h>

#define EPOCHS_UNTIL_STALE 3
#define MAX_COPIED_BYTES (128 * MIB)

struct objects *objects_new(const struct object_search *search, struct warnings *warnings)
{
    struct objects *objects = memory_new(struct objects);
    objects->search = *search;
    objects->warnings = warnings;
    objects->max_copied_bytes = MAX_COPIED_BYTES;
    objects->last_time = UINT64_MAX;
    objects->runtime_functions = runtime_functions_new();
    objects->by_identity = TABLE_OF(struct object *);
    objects->build_ids = TABLE_OF(struct build_id);
    objects_place_kernel(objects, "_text", 0, 0);
    objects->unknown = objects_intern(
        objects, &(struct object_identity){.kind = OBJECT_PLAIN, .path = OBJECT_UNKNOWN_PATH}, 0);
    return objects;
}

void object_close_files(struct object *object)
{
    debug_info_close(object->debug_info);
    cfi_free(&object->cfi);
    image_close(object->shared_debug);
    image_close(object->package);
    if (object->debug != object->image)
        image_close(object->debug);
    image_close(object->image);
    vector_free(&object->symbols);
    unwind_ranges_close(&object->ranges);
    object->set->copied_bytes -= object->copied_bytes;
    object->copied_bytes = 0;
    object->debug_info = NULL;
    object->image = object->debug = object->shared_debug = object->package = NULL;
    object->captured = object->image_sought = object->debug_sought = false;
    object->symbols_read = object->debug_info_read = false;
}

static void object_free(struct object *object)
{
    object_close_files(object);
    map_free(&object->expected);
    map_free(&object->memberless);
    vector_free(&object->wanted);
    vector_free(&object->stored_symbols);
    map_free(&object->stored_sources);
    map_free(&object->found_sources);
    table_free(&object->named_symbols);
    table_free(&object->lasting_symbols);
    table_free(&object->plain_rules);
    arena_free(&object->rule_arena);
    jit_code_free(object->jit_code);
    free(object->announced);
    free(object->jit.dump_path);
    file_close(&object->jit.root);
    file_close(&object->jit.mounts);
    file_close(&object->jit.node_map);
    arena_free(&object->arena);
    free(object);
}

void objects_free(struct objects *objects)
{
    if (!objects)
        return;
    table_each (struct object *, slot, &objects->by_identity)
        object_free(*slot);
    table_free(&objects->by_identity);
    table_free(&objects->build_ids);
    runtime_functions_free(objects->runtime_functions);
    free(objects);
}

/* The name that perf shows. */
static char *short_name(const struct object_identity *identity)
{
    const char *base = text_base_name(identity->path), *extension = strstr(base, ".ko");
    if (identity->kind == OBJECT_JIT && !text_equal(base, OBJECT_ANY_JIT_PATH))
        return memory_format("[JIT] tid %" PRIu64, identity->base);
    if (identity->kind != OBJECT_MODULE || !extension)
        return memory_string(base);
    char *name = memory_format("[%.*s]", (int)(extension - base), base);
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    return name;
}

static void make_key(const struct object_identity *identity, struct buffer *key)
{
    buffer_string(key, identity->path);
    buffer_char(key, (char)identity->kind);
    buffer_add(key, identity->build_id.bytes, BUILD_ID_MAX);
    buffer_u64(key, identity->device);
    buffer_u64(key, identity->inode);
    buffer_u64(key, identity->base);
}

static struct object *object_new(struct objects *objects, const struct object_identity *identity,
                                 int32_t mapped_by)
{
    AUTO_FREE char *name = short_name(identity);
    size_t path_size = strlen(identity->path) + 1, name_size = strlen(name) + 1;
    struct object *object = memory_zeroed(1, sizeof *object + path_size + name_size);
    char *texts = (char *)(object + 1);
    object->identity = *identity;
    object->identity.path = memcpy(texts, identity->path, path_size);
    object->name = memcpy(texts + path_size, name, name_size);
    object->set = objects;
    object->index = objects->next_index++;
    object->mapped_by = mapped_by;
    object->named_symbols = object->lasting_symbols = TABLE_OF(struct symbol);
    object->jit.root = object->jit.mounts = object->jit.node_map = -1;
    return object;
}

struct object *objects_intern(struct objects *objects, const struct object_identity *identity,
                              int32_t mapped_by)
{
    AUTO_BUFFER struct buffer key = {0};
    make_key(identity, &key);
    bool added;
    pthread_mutex_lock(&objects->lock);
    struct object **slot = table_intern(&objects->by_identity, key.data, key.size, &added);
    struct object *object = *slot = added ? object_new(objects, identity, mapped_by) : *slot;
    object->last_mapped = object->last_used = objects->epoch;
    pthread_mutex_unlock(&objects->lock);
    if (added && objects->lender)
        borrow_metadata(object);
    return object;
}

struct object *objects_find(struct objects *objects, const struct object_identity *identity)
{
    AUTO_BUFFER struct buffer key = {0};
    make_key(identity, &key);
    WITH_LOCK(&objects->lock);
    struct object **slot = table_find(&objects->by_identity, key.data, key.size);
    return slot ? *slot : NULL;
}

object_vector objects_list(struct objects *objects)
{
    object_vector all = {0};
    WITH_LOCK(&objects->lock);
    table_each (struct object *, slot, &objects->by_identity)
        vector_push(&all, *slot);
    return all;
}

static bool is_stale(const struct object *object)
{
    return object->set->epoch - object->last_used >= EPOCHS_UNTIL_STALE;
}

bool object_is_stale(const struct object *object)
{
    WITH_LOCK(&object->set->lock);
    return is_stale(object);
}

bool objects_age(struct objects *objects, bool (*in_use)(void *context, const struct object *object),
                 void *context)
{
    WITH_LOCK(&objects->lock);
    objects->epoch++;
    bool any = false;
    table_each (struct object *, slot, &objects->by_identity) {
        struct object *object = *slot;
        if (object == objects->unknown || in_use(context, object))
            object->last_used = objects->epoch;
        any |= is_stale(object);
    }
    return any;
}

void objects_free_stale(struct objects *objects)
{
    AUTO_VECTOR object_vector stale = {0};
    struct table kept = TABLE_OF(struct object *);
    pthread_mutex_lock(&objects->lock);
    table_each (struct object *, slot, &objects->by_identity) {
        struct object *object = *slot;
        if (object->forked_from && is_stale(object->forked_from))
            object->forked_from = NULL;
        if (is_stale(object))
            vector_push(&stale, object);
        else
            *(struct object **)table_intern(&kept, table_key(&objects->by_identity, slot),
                                            table_key_size(slot), NULL) = object;
    }
    table_free(&objects->by_identity);
    objects->by_identity = kept;
    pthread_mutex_unlock(&objects->lock);
    vector_each (object, &stale)
        object_free(*object);
}

struct object *objects_language(struct objects *objects, enum language language)
{
    return objects_intern(objects, &(struct object_identity){OBJECT_PLAIN, language_object_path(language)},
                          0);
}

enum language object_language(const struct object *object)
{
    for (enum language language = LANGUAGE_NONE + 1;
         object->identity.kind == OBJECT_PLAIN && language < LANGUAGES; language++)
        if (text_equal(object->identity.path, language_object_path(language)))
            return language;
    return LANGUAGE_NONE;
}

struct object *objects_jit(struct objects *objects, int32_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", pid);
    return objects_intern(
        objects, &(struct object_identity){.kind = OBJECT_JIT, .path = path, .base = (uint32_t)pid}, pid);
}

struct object *objects_forked_jit(struct object *parent, int32_t pid)
{
    struct object *object = objects_jit(parent->set, pid);
    if (object->forked_from)
        return object;
    pthread_mutex_lock(&parent->lock);
    struct jit_files inherited = parent->jit;
    pthread_mutex_unlock(&parent->lock);
    WITH_LOCK(&object->lock);
    if (!object->jit.captured) {
        object->jit.owner = inherited.owner;
        object->jit.not_before = inherited.not_before;
    }
    object->forked_from = parent;
    return object;
}

/* A kernel's names are large and move with each boot, so a library keeps those of one. */
static struct object *kernel_twin(struct objects *own, const struct object_identity *identity)
{
    struct objects *library = own->library;
    pthread_mutex_lock(&own->lock);
    bool same_reference = text_equal(own->kernel_reference, library->kernel_reference);
    pthread_mutex_unlock(&own->lock);
    if (!same_reference || !identity->base)
        return NULL;
    struct object *twin = objects_intern(library, identity, 0);
    WITH_LOCK(&library->lock);
    if (!library->shared_kernel)
        library->shared_kernel = twin;
    return twin == library->shared_kernel ? twin : NULL;
}

struct object *object_twin(struct object *object)
{
    struct object_identity identity = object->identity;
    if (identity.kind == OBJECT_KERNEL && !object->stored_symbols.count) {
        identity.build_id = object_build_id(object);
        return identity.build_id.size ? kernel_twin(object->set, &identity) : NULL;
    }
    const struct image *image = object->image;
    if (identity.kind != OBJECT_FILE || !image)
        return NULL;
    identity = (struct object_identity){OBJECT_FILE, identity.path, image->build_id};
    if (!image->build_id.size) {
        identity.inode = image->status.st_ino;
        identity.base = image_stamp(image);
    }
    return objects_intern(object->set->library, &identity, 0);
}

void objects_add_build_id(struct objects *objects, const char *path, const struct build_id *id)
{
    WITH_LOCK(&objects->lock);
    *(struct build_id *)table_intern(&objects->build_ids, path, strlen(path), NULL) = *id;
}

void objects_place_kernel(struct objects *objects, const char *reference, uint64_t address, uint64_t end)
{
    WITH_LOCK(&objects->lock);
    snprintf(objects->kernel_reference, sizeof objects->kernel_reference, "%s", reference);
    objects->kernel_base = address;
    objects->kernel_end = end;
}

struct build_id object_build_id(struct object *object)
{
    const struct object_identity *identity = &object->identity;
    if (identity->build_id.size)
        return identity->build_id;
    WITH_LOCK(&object->set->lock);
    const struct build_id *listed =
        table_find(&object->set->build_ids, identity->path, strlen(identity->path));
    return listed ? *listed : identity->build_id;
}

struct build_id object_known_build_id(struct object *object)
{
    struct build_id id = object_build_id(object);
    WITH_LOCK(&object->lock);
    if (id.size || object->identity.kind != OBJECT_FILE)
        return id;
    if (object->image)
        return object->image->build_id;
    return object->reader ? object->reader->identity.build_id : id;
}

bool object_is_kernel(const struct object *object)
{
    return object->identity.kind == OBJECT_KERNEL || object->identity.kind == OBJECT_MODULE;
}

static int compare_offsets(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

void object_limit_lookups(struct object *object, u64_vector offsets)
{
    vector_sort(&offsets, compare_offsets);
    WITH_LOCK(&object->lock);
    vector_free(&object->wanted);
    object->wanted = offsets;
}

void object_expect_lookup(struct object *object, uint64_t offset)
{
    WITH_LOCK(&object->lock);
    map_put(&object->expected, offset, object);
}

void object_set_jit_dump(struct object *object, const char *path)
{
    WITH_LOCK(&object->lock);
    free(object->jit.dump_path);
    object->jit.dump_path = memory_string(path);
    const struct object_origin *origin = &object->set->origin;
    /* While recording, the file lags behind the samples, so names wait until the end. */
    if (origin->monotonic_clock && !origin->live && !origin->names_wait && !object->stored_symbols.count)
        object->changes_over_time = true;
}

const struct symbol *object_name_symbol(struct object *object, const char *name)
{
    WITH_LOCK(&object->lock);
    struct symbol *symbol = table_intern(&object->named_symbols, name, strlen(name), NULL);
    if (!symbol->name)
        *symbol = (struct symbol){.name = object_readable_name(object, name), .readable = true};
    return symbol;
}

static void add_symbols(struct object *object, const symbol_table *symbols)
{
    vector_each (symbol, symbols) {
        struct symbol copy = *symbol;
        copy.name = arena_string(&object->arena, symbol->name);
        copy.readable = true;
        vector_push(&object->stored_symbols, copy);
    }
    symbols_finish(&object->stored_symbols);
}

void object_store_symbols(struct object *object, const symbol_table *symbols, bool timed)
{
    WITH_LOCK(&object->lock);
    if (object->stored_symbols.count)
        return;
    add_symbols(object, symbols);
    object->changes_over_time = timed;
}

void object_add_symbols(struct object *object, const symbol_table *symbols)
{
    WITH_LOCK(&object->lock);
    add_symbols(object, symbols);
}

void object_store_source(struct object *object, uint64_t offset, const struct source_place *places,
                         uint32_t count)
{
    WITH_LOCK(&object->lock);
    struct source_chain *source = arena_allocate(&object->arena, sizeof *source + count * sizeof *places);
    source->count = count;
    for (uint32_t i = 0; i < count; i++) {
        const struct source_place *place = &places[i];
        source->places[i] = (struct source_place){
            place->function ? arena_string(&object->arena, place->function) : NULL,
            place->file ? arena_string(&object->arena, place->file) : NULL, place->line};
    }
    map_put(&object->stored_sources, offset, source);
}
