/*
 * .pseudo_probe_desc has, for each function: its GUID, its checksum, and its name after its length.
 *
 * .pseudo_probe has a tree for each function. A node is a GUID, the number of its probes, the number of its
 * children, the probes, and then each child after the index of its call. A probe is an index, a byte of
 * flags, an address, and perhaps a discriminator.
 */
#include "pgo/probes.h"

#include "base/map.h"

#define MAX_INLINE_DEPTH 1024

enum {
    FLAG_KIND = 0x0f,     /* 0 for a block */
    FLAG_SENTINEL = 0x20, /* no probe: its address is the GUID of the symbol that the next ones lie in */
    FLAG_DISCRIMINATOR = 0x40,
    FLAG_RELATIVE = 0x80, /* to the probe before, or to the function's start */
};

struct description {
    uint64_t checksum;
    struct bytes name;
};

struct reader {
    struct probes *probes;
    struct pgo_binary *binary;
    struct table descriptions; /* by GUID */
    struct map wanted, starts; /* functions and symbols, by GUID */
    struct cursor in;
    uint64_t address;
    bool absolute; /* an older clang wrote this, and does not count from the function's start */
};

static bool read_descriptions(struct reader *reader, struct error *err)
{
    struct cursor in = cursor_over(binary_section(reader->binary, ".pseudo_probe_desc"));
    while (cursor_left(&in)) {
        size_t offset = cursor_offset(&in);
        uint64_t guid = cursor_u64(&in), checksum = cursor_u64(&in);
        struct bytes name = cursor_bytes(&in, cursor_varint(&in));
        if (cursor_overran(&in) || !name.size || memchr(name.data, 0, name.size))
            return error_at(err, offset, "an entry of .pseudo_probe_desc is damaged");
        bool added;
        struct description *description = table_intern(&reader->descriptions, &guid, sizeof guid, &added);
        if (added)
            *description = (struct description){checksum, name};
    }
    return true;
}

static void find_wanted(struct reader *reader)
{
    const struct pgo_binary *binary = reader->binary;
    vector_each (symbol, &binary->symbols) {
        uint32_t position = code_position(&binary->code, symbol->address);
        const struct func_range *func = binary_func_range(binary, position);
        if (!func || func->start != position || !func->function->sampled)
            continue;
        map_put(&reader->starts, names_guid(symbol->name, strlen(symbol->name)), symbol);
        map_put(&reader->wanted, func->function->name->guid, func->function);
    }
}

static void move_to_symbol(struct reader *reader, uint64_t guid)
{
    const struct elf_symbol *symbol = map_get(&reader->starts, guid);
    reader->address = symbol ? symbol->address : 0;
}

/* `scope` is NULL in a function that is being passed over. */
static void read_probe(struct reader *reader, struct inline_scope *scope)
{
    struct cursor *in = &reader->in;
    uint32_t index = (uint32_t)cursor_varint(in);
    uint8_t flags = cursor_u8(in);
    if (flags & FLAG_RELATIVE) {
        reader->address += (uint64_t)cursor_signed_varint(in);
    } else if (flags & FLAG_SENTINEL) {
        move_to_symbol(reader, cursor_u64(in));
    } else {
        reader->address = cursor_u64(in);
        reader->absolute = true;
    }
    location at = location_of(index, flags & FLAG_DISCRIMINATOR ? (uint32_t)cursor_varint(in) : 0);
    if (!scope || (flags & FLAG_SENTINEL))
        return;
    vector_push(&scope->probes, at);
    uint32_t position = code_position(&reader->binary->code, reader->address);
    if (position != CODE_OUTSIDE)
        vector_push(&reader->probes->all, (struct pseudo_probe){position, (uint32_t)reader->probes->all.count,
                                                                at, flags & FLAG_KIND, scope});
}

static bool read_node(struct reader *reader, const struct inline_scope *caller, unsigned depth,
                      struct error *err)
{
    struct cursor *in = &reader->in;
    size_t offset = cursor_offset(in);
    uint32_t call = depth ? (uint32_t)cursor_varint(in) : 0;
    uint64_t guid = cursor_u64(in), probe_count = cursor_varint(in), child_count = cursor_varint(in);
    if (cursor_overran(in) || depth > MAX_INLINE_DEPTH)
        return error_at(err, offset, "an entry of .pseudo_probe is damaged");
    if (!depth && !reader->absolute)
        move_to_symbol(reader, guid);

    struct inline_scope *scope = NULL;
    if (depth ? caller != NULL : map_get(&reader->wanted, guid) != NULL) {
        const struct description *description = table_find(&reader->descriptions, &guid, sizeof guid);
        if (!description)
            return error_at(err, offset,
                            "an entry of .pseudo_probe is for a function that .pseudo_probe_desc lacks");
        scope = memory_new(struct inline_scope);
        const struct name *name = names_intern(&reader->binary->names, (const char *)description->name.data,
                                               description->name.size);
        *scope = (struct inline_scope){name, caller, location_of(call, 0), description->checksum};
        vector_push(&reader->probes->scopes, scope);
    }
    while (probe_count-- && !cursor_overran(in))
        read_probe(reader, scope);
    while (child_count--)
        if (!read_node(reader, scope, depth + 1, err))
            return false;
    return !cursor_overran(in) || error_at(err, offset, "an entry of .pseudo_probe is cut short");
}

static int compare_probes(const void *left, const void *right)
{
    const struct pseudo_probe *a = left, *b = right;
    return a->position != b->position ? COMPARE(a->position, b->position) : COMPARE(a->order, b->order);
}

static bool has_only_calls(const struct probes *probes)
{
    vector_each (probe, &probes->all)
        if (!probe->is_call)
            return false;
    return probes->all.count != 0;
}

bool probes_read(struct probes *probes, struct pgo_binary *binary, struct error *err)
{
    if (!binary->symbols.count)
        return error_set(err, "%s: it has probes, which cannot be placed without its symbol table",
                         binary->path);
    struct reader reader = {probes, binary, TABLE_OF(struct description),
                            .in = cursor_over(binary_section(binary, ".pseudo_probe"))};
    find_wanted(&reader);
    bool fine = read_descriptions(&reader, err);
    while (fine && cursor_left(&reader.in))
        fine = read_node(&reader, NULL, 0, err);
    vector_sort(&probes->all, compare_probes);
    table_free(&reader.descriptions);
    map_free(&reader.wanted);
    map_free(&reader.starts);
    if (!fine)
        return error_prefix(err, "%s", binary->path);
    if (!has_only_calls(probes))
        return true;
    (void)error_set(err, "%s: the probes of its basic blocks were removed", binary->path);
    return error_hint(err, "record a build without -sample-profile-remove-probe");
}

void probes_free(struct probes *probes)
{
    vector_each (scope, &probes->scopes) {
        vector_free(&(*scope)->probes);
        free(*scope);
    }
    vector_free(&probes->scopes);
    vector_free(&probes->all);
}

const struct pseudo_probe *probes_from(const struct probes *probes, uint32_t position)
{
    size_t count = 0;
    if (position)
        vector_count_up_to(count, &probes->all, position, position - 1);
    return probes->all.count ? probes->all.items + count : NULL;
}

const struct pseudo_probe *probes_call(const struct probes *probes, uint32_t position)
{
    probes_each (probe, probes, position, position)
        if (probe->is_call)
            return probe;
    return NULL;
}
