#include "perfdata/names.h"

#include "perfdata/extension.h"

/* At one address, besides the function that holds them. */
#define MAX_INLINED_CALLS 4096

/* Flags, as stored. */
#define OBJECT_TIMED 1
#define SYMBOL_RANGE_ONLY 1
#define SYMBOL_DEFINITION_SHIFT 8

struct encoding {
    struct table strings;
    struct buffer objects;
    size_t object_count;

    /* Of the object at hand. */
    symbol_table symbols;
    struct map seen;
};

/* Strings are numbered from 1, and 0 is none. */
static void add_string(struct encoding *encoding, const char *string)
{
    const void *entry = string ? table_intern(&encoding->strings, string, strlen(string), NULL) : NULL;
    buffer_varint(&encoding->objects, entry ? table_index(entry) + UINT64_C(1) : 0);
}

/* Symbols are stored by offset, so `start` may differ from the symbol's own address. */
static void keep_symbol(struct encoding *encoding, const struct symbol *symbol, uint64_t start)
{
    if (!symbol || map_get(&encoding->seen, (uintptr_t)symbol))
        return;
    map_put(&encoding->seen, (uintptr_t)symbol, encoding);
    struct symbol copy = *symbol;
    copy.start = start;
    copy.end = start + (symbol->end - symbol->start);
    vector_push(&encoding->symbols, copy);
}

static void keep_jit_symbol(void *context, const struct symbol *symbol)
{
    keep_symbol(context, symbol, symbol->start);
}

static void gather_symbols(struct encoding *encoding, struct frame *const *frames, size_t count)
{
    struct object *object = frames[0]->key.object;
    encoding->symbols.count = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = frame_lookup_offset(frames[i]), into = 0;
        if (object->identity.kind == OBJECT_JIT) {
            object_each_symbol(object, offset, keep_jit_symbol, encoding);
            continue;
        }
        const struct symbol *symbol = object_symbol(object, offset, &into);
        keep_symbol(encoding, symbol, offset - into);
        /* For a signal trampoline, this is another symbol. */
        keep_symbol(encoding, frame_symbol(frames[i]), frames[i]->key.offset - frame_into_symbol(frames[i]));
    }
    symbols_finish(&encoding->symbols);
    map_free(&encoding->seen);
}

static void encode_sources(struct encoding *encoding, struct frame *const *frames, size_t count)
{
    struct buffer *out = &encoding->objects;
    uint64_t previous = 0;
    for (size_t i = 0; i < count; i++) {
        const struct source_chain *source = frame_source(frames[i]);
        if (!source || source->count > MAX_INLINED_CALLS + 1)
            continue;
        buffer_varint(out, source->count);
        buffer_varint(out, frame_lookup_offset(frames[i]) - previous);
        previous = frame_lookup_offset(frames[i]);
        for (const struct source_place *place = source->places; place < source->places + source->count;
             place++) {
            add_string(encoding, place->function);
            add_string(encoding, place->file);
            buffer_varint(out, place->line);
        }
    }
}

static void encode_object(struct encoding *encoding, struct frame *const *frames, size_t count,
                          bool with_sources)
{
    struct object *object = frames[0]->key.object;
    const struct object_identity *identity = &object->identity;
    struct buffer *out = &encoding->objects;
    gather_symbols(encoding, frames, count);
    if (!encoding->symbols.count)
        return;
    encoding->object_count++;
    buffer_varint(out, identity->kind);
    add_string(encoding, identity->path);
    buffer_varint(out, identity->build_id.size);
    buffer_add_bytes(out, build_id_bytes(&identity->build_id));
    buffer_varint(out, identity->device);
    buffer_varint(out, identity->inode);
    buffer_varint(out, identity->base);
    buffer_varint(out, object->changes_over_time ? OBJECT_TIMED : 0);

    buffer_varint(out, encoding->symbols.count);
    uint64_t previous = 0;
    vector_each (symbol, &encoding->symbols) {
        buffer_varint(out, symbol->start - previous);
        buffer_varint(out, symbol->end - symbol->start);
        buffer_varint(out, symbol->since);
        buffer_varint(out, (uint64_t)symbol->definition << SYMBOL_DEFINITION_SHIFT |
                               (symbol->range_only ? SYMBOL_RANGE_ONLY : 0));
        add_string(encoding, symbol->name);
        previous = symbol->start;
    }
    if (with_sources || object_language(object) || object_has_javascript(object))
        encode_sources(encoding, frames, count);
    buffer_varint(out, 0);
}

void names_encode(const struct frames *frames, bool with_sources, struct buffer *out)
{
    AUTO_FREE struct frame **sorted = frames_sorted(frames);
    size_t count = frames_count(frames);

    frames_name_all(frames, with_sources, thread_usable_cpus());

    struct encoding encoding = {0};
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && sorted[end]->key.object == sorted[first]->key.object;)
            end++;
        encode_object(&encoding, sorted + first, end - first, with_sources);
    }

    AUTO_BUFFER struct buffer contents = {0};
    buffer_varint(&contents, table_count(&encoding.strings));
    table_each (const char, entry, &encoding.strings)
        buffer_string(&contents, table_key(&encoding.strings, entry));
    buffer_varint(&contents, encoding.object_count);
    buffer_add_bytes(&contents, buffer_bytes(&encoding.objects));
    extension_encode(EXTENSION_NAMES, buffer_bytes(&contents), out);

    table_free(&encoding.strings);
    buffer_free(&encoding.objects);
    vector_free(&encoding.symbols);
}

struct decoding {
    struct cursor in;
    VECTOR(const char *) strings;
    bool is_too_deep;
};

static const char *take_string(struct decoding *decoding, bool required)
{
    uint64_t number = cursor_varint(&decoding->in);
    if (number > decoding->strings.count || (required && !number)) {
        cursor_fail(&decoding->in);
        return "";
    }
    return number ? decoding->strings.items[number - 1] : NULL;
}

static void decode_symbols(struct decoding *decoding, struct object *object, bool timed)
{
    struct cursor *in = &decoding->in;
    AUTO_VECTOR symbol_table symbols = {0};
    struct symbol symbol = {0};
    for (uint64_t count = cursor_varint(in); count && !cursor_overran(in); count--) {
        symbol.start += cursor_varint(in);
        symbol.end = saturating_add(symbol.start, cursor_varint(in));
        symbol.since = cursor_varint(in);
        uint64_t flags = cursor_varint(in);
        symbol.range_only = flags & SYMBOL_RANGE_ONLY;
        symbol.definition = (uint32_t)(flags >> SYMBOL_DEFINITION_SHIFT);
        symbol.name = take_string(decoding, true);
        vector_push(&symbols, symbol);
    }
    object_store_symbols(object, &symbols, timed);
}

static void decode_sources(struct decoding *decoding, struct object *object)
{
    struct cursor *in = &decoding->in;
    AUTO_VECTOR VECTOR(struct source_place) places = {0};
    for (uint64_t offset = 0, depth; (depth = cursor_varint(in));) {
        if (depth > MAX_INLINED_CALLS + 1) {
            decoding->is_too_deep = true;
            cursor_fail(in);
            break;
        }
        offset += cursor_varint(in);
        for (places.count = 0; places.count < depth;) {
            struct source_place place;
            place.function = take_string(decoding, places.count + 1 < depth);
            place.file = take_string(decoding, false);
            place.line = (uint32_t)cursor_varint(in);
            vector_push(&places, place);
        }
        object_store_source(object, offset, places.items, (uint32_t)depth);
    }
}

static void decode_object(struct decoding *decoding, struct objects *objects)
{
    struct cursor *in = &decoding->in;
    uint64_t kind = cursor_varint(in);
    struct object_identity identity = {.kind = (enum object_kind)MIN(kind, OBJECT_PLAIN)};
    identity.path = take_string(decoding, true);
    identity.build_id = build_id_from(cursor_bytes(in, cursor_varint(in)));
    identity.device = cursor_varint(in);
    identity.inode = cursor_varint(in);
    identity.base = cursor_varint(in);
    bool timed = cursor_varint(in) & OBJECT_TIMED;
    struct object *object = objects_intern(objects, &identity, 0);
    decode_symbols(decoding, object, timed && kind == OBJECT_JIT);
    decode_sources(decoding, object);
}

bool names_decode(struct bytes contents, struct objects *objects, struct error *err)
{
    struct decoding decoding = {.in = cursor_over(contents)};
    struct cursor *in = &decoding.in;
    for (uint64_t count = cursor_varint(in); count && !cursor_overran(in); count--)
        vector_push(&decoding.strings, cursor_string(in));
    for (uint64_t count = cursor_varint(in); count && !cursor_overran(in); count--)
        decode_object(&decoding, objects);
    vector_free(&decoding.strings);
    if (decoding.is_too_deep)
        return error_set(err, "its stored names are over the limit of %d inlined calls at one address",
                         MAX_INLINED_CALLS);
    return !cursor_overran(in) ||
           error_set(err, "its stored names are damaged, %zu bytes in", cursor_offset(in));
}
