/* Answers questions about an offset in an object, from the recording's own names or from its files. */
#include "binary/object.h"

#include "binary/elf/locate.h"
#include "binary/symbols/demangle.h"
#include "binary/symbols/object_symbols.h"
#include "binary/symbols/v8_name.h"

#include <inttypes.h>

static bool is_file(const struct object *object)
{
    return object->identity.kind == OBJECT_FILE || object->identity.kind == OBJECT_VDSO;
}

/* The object's twin in the library, which has been given its binary; or NULL if it reads for itself. */
static struct object *find_reader(struct object *object)
{
    if (object->reader || !object->set->library)
        return object->reader == object ? NULL : object->reader;
    if (is_file(object))
        locate_image(object);
    struct object *twin = object_twin(object);
    object->reader = twin ? twin : object;
    if (twin && object->image) {
        WITH_LOCK(&twin->lock);
        if (!twin->image) {
            twin->image = object->image;
            object->image = NULL;
        }
    }
    return twin;
}

struct object *object_with_files(struct object *object)
{
    WITH_BUSY_LOCK(&object->lock);
    return find_reader(object) ? object->reader : object;
}

/* Turns an offset into the address that the object's symbols and debug information use. */
static bool find_address(struct object *object, uint64_t offset, uint64_t *address)
{
    if (is_file(object))
        return locate_image(object) && image_address_of(object->image, offset, address);
    *address = offset - object->shift;
    return true;
}

/* Call this after reading from the object's files, and before believing the result. */
static bool still_intact(const struct object *object)
{
    if ((!object->image || image_is_intact(object->image)) &&
        (!object->debug || object->debug == object->image || image_is_intact(object->debug)) &&
        (!object->shared_debug || image_is_intact(object->shared_debug)) &&
        (!object->package || image_is_intact(object->package)))
        return true;
    warnings_add(object->set->warnings, "%s: no names: the file was overwritten or cut short while in use",
                 object->identity.path);
    return false;
}

const char *object_readable_name(struct object *object, const char *name)
{
    return object->set->search.keeps_mangled ? arena_string(&object->arena, name)
                                             : demangle(name, &object->arena);
}

static const struct symbol *make_readable(struct object *object, struct symbol *symbol)
{
    if (!symbol || symbol->readable)
        return symbol;
    if (symbol->range_only) {
        AUTO_FREE char *name = memory_format("%s+0x%" PRIx64, object->name, symbol->start);
        symbol->name = arena_string(&object->arena, name);
    } else if (object->jit.node_map >= 0) {
        struct source_chain *source = v8_name_split(symbol, &object->arena);
        if (source)
            map_put(&object->found_sources, (uintptr_t)symbol, source);
    } else {
        const char *name = object_readable_name(object, symbol->name);
        if (!still_intact(object))
            return NULL;
        symbol->name = name;
    }
    symbol->readable = true;
    return symbol;
}

static struct symbol *find_file_symbol(struct object *object, struct lookup_extent *extent)
{
    struct symbol *symbol = symbols_find_extent(&object->symbols, extent);
    if (symbol || !is_file(object) || !still_intact(object))
        return symbol;
    symbol = unwind_ranges_find(&object->ranges, object->image, extent);
    if (!object->symbols.count && unwind_ranges_are_none(&object->ranges))
        warnings_add(object->set->warnings, "%s: no names: it has neither symbols nor unwind ranges",
                     object->identity.path);
    return symbol;
}

const struct symbol *object_file_symbol(struct object *object, uint64_t offset, uint64_t *into)
{
    object_symbols_read(object);
    uint64_t address;
    if (!find_address(object, offset, &address))
        return NULL;
    struct symbol *symbol = find_file_symbol(object, &(struct lookup_extent){address});
    if (symbol)
        *into = address - symbol->start;
    return make_readable(object, symbol);
}

static const symbol_table *jit_symbols(struct object *object)
{
    if (object->stored_symbols.count)
        return &object->stored_symbols;
    object_symbols_read(object);
    return &object->symbols;
}

static const struct symbol *own_symbol_at_time(struct object *object, uint64_t address, uint64_t time)
{
    WITH_LOCK(&object->lock);
    const symbol_table *symbols = jit_symbols(object);
    return make_readable(
        object, symbols_find_latest(symbols, address, object->changes_over_time ? time : UINT64_MAX));
}

const struct symbol *object_symbol_at_time(struct object *object, uint64_t address, uint64_t time)
{
    const struct symbol *symbol = own_symbol_at_time(object, address, time);
    return symbol || !object->forked_from ? symbol : own_symbol_at_time(object->forked_from, address, time);
}

void object_each_symbol(struct object *object, uint64_t address,
                        void (*visit)(void *context, const struct symbol *symbol), void *context)
{
    uint64_t time = UINT64_MAX;
    for (const struct symbol *symbol;
         (symbol = object_symbol_at_time(object, address, time)) && symbol->since <= time;
         time = symbol->since - 1) {
        visit(context, symbol);
        if (!object->changes_over_time || !symbol->since)
            break;
    }
}

/* For a language's object in a recording that is being made. Otherwise NULL. */
static struct runtime_functions *live_functions(const struct object *object)
{
    const struct objects *set = object->set->lender ? object->set->lender : object->set;
    return set->origin.live && object_language(object) ? set->runtime_functions : NULL;
}

/* A recorder closes a binary that nothing maps, while frames keep its symbols for when it is mapped again. */
static const struct symbol *make_lasting(struct object *object, const struct symbol *symbol)
{
    if (!symbol || !object->set->origin.live)
        return symbol;
    bool added;
    struct symbol *copy =
        table_intern(&object->lasting_symbols, (const void *)&symbol->name, sizeof symbol->name, &added);
    if (added)
        *copy = *symbol;
    return copy;
}

const struct symbol *object_symbol(struct object *object, uint64_t offset, uint64_t *into)
{
    struct runtime_functions *functions = live_functions(object);
    if (functions || object->identity.kind == OBJECT_JIT) {
        const struct symbol *symbol = functions ? runtime_functions_symbol(functions, offset)
                                                : object_symbol_at_time(object, offset, UINT64_MAX);
        *into = symbol ? offset - symbol->start : 0;
        return symbol;
    }
    WITH_LOCK(&object->lock);
    const struct symbol *stored = symbols_find(&object->stored_symbols, offset);
    /* A debug file that the recorder did not have may know the real name of an unwind range. */
    if (!stored || stored->range_only) {
        const struct symbol *found = find_reader(object) ? object_symbol(object->reader, offset, into)
                                                         : object_file_symbol(object, offset, into);
        if (!stored || (found && !found->range_only))
            return make_lasting(object, found);
    }
    *into = offset - stored->start;
    return make_lasting(object, stored);
}

struct debug_info *object_debug_info(struct object *object)
{
    if (object->debug_info_read)
        return object->debug_info;
    object->debug_info_read = true;
    /* The kernel has lines only if its names came from an image. A module's would need relocating. */
    if (object->identity.kind == OBJECT_KERNEL && object->set->search.vmlinux)
        object_symbols_read(object);
    else if (!is_file(object))
        return NULL;
    struct image *debug = locate_debug(object);
    if (debug && still_intact(object) && image_section(debug, ".debug_info").scn &&
        locate_shared_debug(object))
        object->debug_info = debug_info_open(debug, object->shared_debug, locate_package(object),
                                             object->set->search.keeps_mangled, object->set->warnings);
    return object->debug_info;
}

static const struct source_chain *javascript_source(struct object *object, uint64_t address)
{
    const struct symbol *symbol = own_symbol_at_time(object, address, UINT64_MAX);
    WITH_LOCK(&object->lock);
    return symbol ? map_get(&object->found_sources, (uintptr_t)symbol) : NULL;
}

bool object_has_javascript(struct object *object)
{
    WITH_LOCK(&object->lock);
    return object->jit.node_map >= 0;
}

const struct source_chain *object_source(struct object *object, uint64_t offset)
{
    struct runtime_functions *functions = live_functions(object);
    if (functions)
        return runtime_functions_source(functions, offset);
    if (object_has_javascript(object))
        return javascript_source(object, offset);
    WITH_LOCK(&object->lock);
    if (object->stored_sources.count)
        return map_get(&object->stored_sources, offset);
    if (find_reader(object))
        return object_source(object->reader, offset);
    const struct source_chain *source = map_get(&object->found_sources, offset);
    uint64_t address;
    if (source || !object_debug_info(object) || !find_address(object, offset, &address) ||
        !still_intact(object))
        return source;
    source = debug_info_source(object->debug_info, address, &object->arena);
    if (!source || !still_intact(object))
        return NULL;
    map_put(&object->found_sources, offset, (void *)source);
    return source;
}

/* Narrows an extent of offsets by what the object's own files say. Returns whether they name it. */
static bool find_file_extent(struct object *object, bool in_symbols, bool in_sources,
                             struct lookup_extent *extent)
{
    uint64_t address, first, last;
    if (in_symbols)
        object_symbols_read(object);
    if (!find_address(object, extent->address, &address))
        return false;
    uint64_t shift = address - extent->address;
    struct lookup_extent linked = {address, extent->start + shift, extent->end + shift};
    if (linked.start > address)
        linked.start = 0;
    bool is_named = in_symbols && find_file_symbol(object, &linked);
    if (in_sources && object_debug_info(object) && still_intact(object))
        debug_info_find_extent(object->debug_info, &linked);
    *extent = (struct lookup_extent){extent->address, linked.start - shift, linked.end - shift};
    /* Another segment has another shift. */
    if (!find_address(object, extent->start, &first) || first != linked.start ||
        !find_address(object, extent->end - 1, &last) || last != linked.end - 1)
        *extent = (struct lookup_extent){extent->address, extent->address, extent->address + 1};
    return is_named;
}

bool object_find_extent(struct object *object, enum granularity granularity, struct lookup_extent *extent)
{
    bool in_sources = granularity == GRANULARITY_INLINED_CALL;
    if (!is_file(object) && !object_is_kernel(object))
        return false;
    WITH_BUSY_LOCK(&object->lock);
    if (in_sources && object->stored_sources.count)
        return false;
    const struct symbol *stored = symbols_find_extent(&object->stored_symbols, extent);
    if (find_reader(object))
        return object_find_extent(object->reader, granularity, extent);
    bool is_named = find_file_extent(object, !stored || stored->range_only, in_sources, extent);
    return is_named || stored;
}

bool object_file_address(struct object *object, uint64_t offset, uint64_t *address)
{
    return is_file(object) && find_address(object, offset, address) && still_intact(object);
}

void object_prepare(struct object *object, bool sources)
{
    /* JIT files may be named later. Among several recordings, no thread has time to spare. */
    if (object->identity.kind == OBJECT_JIT || object->set->library)
        return;
    WITH_LOCK(&object->lock);
    /* Sifting a copy of kallsyms for the sampled addresses is quicker than loading it all beforehand. */
    if (!object->stored_symbols.count &&
        !(object->identity.kind == OBJECT_KERNEL && object_symbols_are_cached(object)))
        object_symbols_read(object);
    if (sources && !object->stored_sources.count)
        object_debug_info(object);
}
