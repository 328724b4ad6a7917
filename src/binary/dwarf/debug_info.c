#include "binary/dwarf/debug_info.h"

#include "binary/dwarf/entries.h"
#include "binary/dwarf/split_units.h"
#include "binary/symbols/demangle.h"

#include <dwarf.h>

#define NO_NUMBER UINT64_MAX
#define MAX_NESTING 1024
#define MAX_QUALIFIERS 8
#define MAX_PADDING 8            /* after the last entry of a unit */
#define GNU_DISCRIMINATOR 0x2136 /* an attribute that elfutils 0.188 has no name for */

static void add_range(const struct debug_info *info, struct owned_range range, owned_ranges *ranges)
{
    /* Functions that the linker dropped keep their entries, at addresses outside the code. */
    if (range.start < range.end && owned_ranges_find(&info->code, range.start, false, NULL) != NO_OWNER)
        vector_push(ranges, range);
}

static void add_plain_ranges(struct debug_info *info, Dwarf_Die *entry, uint32_t owner, owned_ranges *ranges)
{
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;
    while ((next = dwarf_ranges(entry, next, &base, &start, &end)) > 0)
        add_range(info, (struct owned_range){start, end, .owner = owner}, ranges);
    if (next < 0)
        entry_warn_libdw_error(info, entry);
}

static void add_packaged_ranges(struct debug_info *info, Dwarf_Die *entry, uint32_t owner,
                                owned_ranges *ranges)
{
    AUTO_VECTOR u64_vector bounds = {0};
    if (!package_ranges(package_unit_of(info->package, entry->cu), entry, &bounds))
        entry_warn_damage(info, entry, "its addresses are damaged");
    for (size_t i = 0; i < bounds.count; i += 2)
        add_range(info, (struct owned_range){bounds.items[i], bounds.items[i + 1], .owner = owner}, ranges);
}

static bool add_ranges(struct debug_info *info, Dwarf_Die *entry, uint32_t owner, owned_ranges *ranges)
{
    size_t before = ranges->count;
    if (package_unit_of(info->package, entry->cu))
        add_packaged_ranges(info, entry, owner, ranges);
    else
        add_plain_ranges(info, entry, owner, ranges);
    return ranges->count > before;
}

static bool may_hold_code(int tag)
{
    return tag != DW_TAG_subroutine_type && tag != DW_TAG_array_type && tag != DW_TAG_call_site &&
           tag != DW_TAG_GNU_call_site;
}

/* Returns the scope that the entry's children are in. */
static uint32_t add_scope(struct debug_info *info, struct debug_unit *unit, Dwarf_Die *entry, int tag,
                          uint32_t parent)
{
    uint32_t scope = (uint32_t)unit->scopes.count;
    bool inlined = tag == DW_TAG_inlined_subroutine;
    if (!inlined && tag != DW_TAG_subprogram)
        return parent;
    bool has_code = add_ranges(info, entry, scope, &unit->ranges);
    /* An inlined call with no code of its own can still be the parent of one that has. */
    if (!has_code && !inlined)
        return parent;
    vector_push(&unit->scopes, (struct die_scope){*entry, inlined ? parent : NO_OWNER});
    return scope;
}

/* Returns where the children end, or NULL if that is not known or is the end of the unit. */
static const char *walk_children(struct debug_info *info, struct debug_unit *unit, Dwarf_Die *outer,
                                 uint32_t parent, unsigned depth)
{
    if (depth > MAX_NESTING) {
        entry_warn_damage(info, outer, "it is nested too deeply");
        return NULL;
    }
    Dwarf_Die next;
    int result = dwarf_child(outer, &next);
    if (result < 0)
        entry_warn_libdw_error(info, outer);
    if (result != 0)
        return NULL;
    while (result == 0) {
        Dwarf_Die entry = next;
        int tag = dwarf_tag(&entry);
        uint32_t scope = add_scope(info, unit, &entry, tag, parent);
        if (may_hold_code(tag))
            walk_children(info, unit, &entry, scope, depth + 1);
        result = dwarf_siblingof(&entry, &next);
        if (result < 0)
            entry_warn_libdw_error(info, &entry);
    }
    return result > 0 ? next.addr : NULL;
}

/* Where the unit of this entry says that it ends, as an offset in .debug_info; or 0. */
static Dwarf_Off unit_end(Dwarf_Die *entry)
{
    Dwarf_Off start = dwarf_dieoffset(entry) - dwarf_cuoffset(entry), end;
    int result =
        dwarf_next_unit(dwarf_cu_getdwarf(entry->cu), start, &end, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    return result == 0 ? end : 0;
}

static void walk_unit(struct debug_info *info, struct debug_unit *unit)
{
    if (unit->walked)
        return;
    unit->walked = true;
    Dwarf_Die root = unit->entry;
    /* A skeleton may hold the inlined calls itself (-fsplit-dwarf-inlining). */
    if (unit->split && !split_unit_open(info, unit, &root))
        root = unit->entry;
    unit->root = root;
    const char *last = walk_children(info, unit, &root, NO_OWNER, 0);
    owned_ranges_finish(&unit->ranges);

    /* A zero ends a list of entries, so bytes that were wiped are no error to libdw. */
    Dwarf_Die after;
    if (!last && dwarf_child(&root, &after) > 0 && dwarf_siblingof(&root, &after) >= 0)
        last = after.addr;
    if (last &&
        dwarf_dieoffset(&root) + (size_t)(last - (const char *)root.addr) + MAX_PADDING < unit_end(&root))
        entry_warn_damage(info, &root, "its children end before the unit does");
}

/* Returns where the unit ends. `entry` is all zeros if libdw does not know the unit's version or type. */
static Dwarf_Off index_unit(struct debug_info *info, Dwarf_Half version, uint8_t type, Dwarf_Die *entry)
{
    if (!entry->addr) {
        AUTO_FREE char *cause = memory_format("version %u with unit type %u is unknown", version, type);
        entry_warn_damage(info, NULL, cause);
        return 0;
    }
    int tag = dwarf_tag(entry);
    bool has_code = tag == DW_TAG_compile_unit || tag == DW_TAG_skeleton_unit;
    if (!has_code && tag != DW_TAG_partial_unit && tag != DW_TAG_type_unit)
        entry_warn_damage(info, entry, "it does not start a unit");
    if (has_code && add_ranges(info, entry, (uint32_t)info->units.count, &info->ranges))
        vector_push(&info->units, (struct debug_unit){.entry = *entry, .split = type == DW_UT_skeleton});
    return unit_end(entry);
}

/* Units are indexed by their own ranges, since clang writes no .debug_aranges. */
static void index_units(struct debug_info *info)
{
    each_section (section, info->image)
        if (section.header.sh_flags & SHF_EXECINSTR)
            vector_push(&info->code, (struct owned_range){section.header.sh_addr,
                                                          section.header.sh_addr + section.header.sh_size});
    owned_ranges_finish(&info->code);

    Dwarf_CU *unit = NULL;
    Dwarf_Half version;
    uint8_t type;
    Dwarf_Die entry;
    Dwarf_Off end = 0;
    int result;
    while ((result = dwarf_get_units(info->own.dwarf, unit, &unit, &version, &type, &entry, NULL)) == 0)
        end = index_unit(info, version, type, &entry);
    owned_ranges_finish(&info->ranges);

    size_t size = image_section(info->own.image, ".debug_info").bytes.size;
    if (result < 0)
        entry_warn_libdw_error(info, NULL);
    else if (end > size || end + MAX_PADDING < size)
        entry_warn_damage(info, NULL, "its length is wrong");
}

#define SOURCE_SECTIONS                                                                            \
    ".debug_info", ".debug_abbrev", ".debug_addr", ".debug_line", ".debug_line_str", ".debug_str", \
        ".debug_str_offsets", ".debug_ranges", ".debug_rnglists"

static bool open_sections(struct debug_sections *sections, struct image *image, const char *const *needed,
                          struct warnings *warnings)
{
    struct error err;
    if (debug_sections_open(sections, image, needed, &err))
        return true;
    warnings_add(warnings, "%s: cannot read its debug information: %s", image->path, err.message);
    return false;
}

static void open_package(struct debug_info *info)
{
    bool is_needed = false;
    vector_each (unit, &info->units)
        is_needed |= unit->split;
    if (!is_needed || !info->package_image)
        return;
    struct error err;
    info->package = package_open(info->package_image, &err);
    if (!info->package)
        warnings_add(info->warnings, "%s: not used for %s: %s", info->package_image->path, info->image->path,
                     err.message);
}

static struct debug_info *open_with(const char *const *needed, struct image *image, struct image *shared,
                                    struct image *package, bool keeps_mangled, struct warnings *warnings)
{
    struct debug_sections own;
    if (!open_sections(&own, image, needed, warnings))
        return NULL;
    struct debug_info *info = memory_new(struct debug_info);
    *info = (struct debug_info){.image = image,
                                .package_image = package,
                                .warnings = warnings,
                                .keeps_mangled = keeps_mangled,
                                .own = own};
    info->line_sections = (struct line_sections){image_section(own.image, ".debug_line").bytes,
                                                 image_section(own.image, ".debug_line_str").bytes,
                                                 image_section(own.image, ".debug_str").bytes};
    if (shared && open_sections(&info->shared, shared, needed, warnings))
        dwarf_setalt(own.dwarf, info->shared.dwarf);
    index_units(info);
    open_package(info);
    return info;
}

struct debug_info *debug_info_open(struct image *image, struct image *shared, struct image *package,
                                   bool keeps_mangled, struct warnings *warnings)
{
    static const char *const needed[] = {SOURCE_SECTIONS, NULL};
    return open_with(needed, image, shared, package, keeps_mangled, warnings);
}

struct debug_info *debug_info_open_locations(struct image *image, struct image *shared,
                                             struct warnings *warnings)
{
    static const char *const needed[] = {SOURCE_SECTIONS, ".debug_loc", ".debug_loclists", ".debug_types",
                                         NULL};
    return open_with(needed, image, shared, NULL, false, warnings);
}

void debug_info_close(struct debug_info *info)
{
    if (!info)
        return;
    vector_each (unit, &info->units) {
        free(unit->dwo_path);
        line_table_free(&unit->lines);
        vector_free(&unit->scopes);
        vector_free(&unit->ranges);
    }
    vector_free(&info->units);
    vector_free(&info->ranges);
    vector_free(&info->code);
    map_free(&info->texts);
    package_close(info->package);
    debug_sections_close(&info->own);
    debug_sections_close(&info->shared);
    free(info);
}

static const char *linkage_name(struct debug_info *info, Dwarf_Die *entry)
{
    const char *name = entry_string(info, entry, INHERITED | DW_AT_linkage_name);
    if (!name)
        name = entry_string(info, entry, INHERITED | DW_AT_MIPS_linkage_name);
    return name ? name : entry_string(info, entry, INHERITED | DW_AT_name);
}

static const char *function_name(struct debug_info *info, Dwarf_Die *entry, struct arena *arena)
{
    const char *name = linkage_name(info, entry);
    if (!name)
        return "[unknown]";
    if (!map_get(&info->texts, (uintptr_t)name))
        map_put(&info->texts, (uintptr_t)name,
                (void *)(info->keeps_mangled ? arena_string(arena, name) : demangle(name, arena)));
    return map_get(&info->texts, (uintptr_t)name);
}

static void warn_damaged_lines(const struct debug_info *info)
{
    warnings_add(info->warnings, "%s: some lines are missing, since its line tables are damaged",
                 info->image->path);
}

static const struct line_table *lines_of(struct debug_info *info, struct debug_unit *unit)
{
    if (unit->lines_read)
        return &unit->lines;
    unit->lines_read = true;
    Dwarf_Word offset = entry_number(info, &unit->entry, DW_AT_stmt_list, NO_NUMBER);
    if (offset == NO_NUMBER)
        return &unit->lines;
    const char *folder = entry_string(info, &unit->entry, DW_AT_comp_dir);
    if (!line_table_read(&unit->lines, &info->line_sections, offset, folder))
        warn_damaged_lines(info);
    return &unit->lines;
}

static const char *file_name(struct debug_info *info, struct debug_unit *unit, uint64_t number,
                             struct arena *arena)
{
    const char *path = line_table_file(lines_of(info, unit), number);
    /* Before version 5, 0 stands for no file. */
    if (!path && number)
        warn_damaged_lines(info);
    if (!path)
        return NULL;
    if (!map_get(&info->texts, (uintptr_t)path)) {
        AUTO_FREE char *whole = unit_whole_path(info, unit, path);
        map_put(&info->texts, (uintptr_t)path, arena_string(arena, whole));
    }
    return map_get(&info->texts, (uintptr_t)path);
}

static struct source_place line_of(struct debug_info *info, struct debug_unit *unit, uint64_t address,
                                   struct arena *arena)
{
    const struct line_row *row = line_table_find(lines_of(info, unit), address);
    if (!row)
        return (struct source_place){0};
    return (struct source_place){.file = file_name(info, unit, row->file, arena), .line = row->line};
}

static struct source_place call_site_of(struct debug_info *info, struct debug_unit *unit, Dwarf_Die *call,
                                        struct arena *arena)
{
    Dwarf_Word file = entry_number(info, call, DW_AT_call_file, NO_NUMBER);
    return (struct source_place){.file = file == NO_NUMBER ? NULL : file_name(info, unit, file, arena),
                                 .line = (uint32_t)entry_number(info, call, DW_AT_call_line, 0)};
}

/* Returns the unit around an address, or NULL, and its innermost scope there, which may be NO_OWNER. */
static struct debug_unit *find_unit(struct debug_info *info, uint64_t address, uint32_t *innermost,
                                    struct lookup_extent *extent)
{
    uint32_t owner = owned_ranges_find(&info->ranges, address, false, extent);
    if (owner == NO_OWNER)
        return NULL;
    struct debug_unit *unit = &info->units.items[owner];
    walk_unit(info, unit);
    /* Scopes are numbered outside in, so the last one around an address is the innermost. */
    *innermost = owned_ranges_find(&unit->ranges, address, true, extent);
    return unit;
}

void debug_info_find_extent(struct debug_info *info, struct lookup_extent *extent)
{
    uint32_t innermost;
    find_unit(info, extent->address, &innermost, extent);
}

const struct source_chain *debug_info_source(struct debug_info *info, uint64_t address, struct arena *arena)
{
    uint32_t innermost, count = 1;
    struct debug_unit *unit = find_unit(info, address, &innermost, NULL);
    if (!unit)
        return NULL;
    for (uint32_t at = innermost; at != NO_OWNER && unit->scopes.items[at].parent != NO_OWNER;
         at = unit->scopes.items[at].parent)
        count++;
    struct source_chain *source = arena_allocate(arena, sizeof *source + count * sizeof *source->places);
    source->count = count;
    source->places[0] = line_of(info, unit, address, arena);
    for (uint32_t i = 1, at = innermost; i < count; i++, at = unit->scopes.items[at].parent) {
        Dwarf_Die *call = &unit->scopes.items[at].entry;
        source->places[i - 1].function = function_name(info, call, arena);
        source->places[i] = call_site_of(info, unit, call, arena);
    }
    return source;
}

/* Follows the type of `this` to its class. */
static uint32_t line_of_class(struct debug_info *info, Dwarf_Die *method)
{
    Dwarf_Die entry;
    if (!debug_info_follow(info, method, DW_AT_object_pointer, &entry))
        return 0;
    for (int i = 0; i < MAX_QUALIFIERS && debug_info_follow(info, &entry, DW_AT_type, &entry); i++)
        if (dwarf_hasattr(&entry, DW_AT_decl_line))
            return (uint32_t)entry_number(info, &entry, DW_AT_decl_line, 0);
    return 0;
}

static const struct die_scope *describe_scope(struct debug_info *info, struct die_scope *scope)
{
    if (scope->described)
        return scope;
    scope->described = true;
    scope->name = linkage_name(info, &scope->entry);
    scope->first_line = (uint32_t)entry_number(info, &scope->entry, INHERITED | DW_AT_decl_line, 0);
    scope->class_line = scope->first_line ? 0 : line_of_class(info, &scope->entry);
    scope->call.file = (uint32_t)entry_number(info, &scope->entry, DW_AT_call_file, NO_NUMBER);
    scope->call.line = (uint32_t)entry_number(info, &scope->entry, DW_AT_call_line, 0);
    scope->call.column = (uint32_t)entry_number(info, &scope->entry, DW_AT_call_column, 0);
    scope->call.discriminator = (uint32_t)entry_number(info, &scope->entry, GNU_DISCRIMINATOR, 0);
    return scope;
}

void debug_info_frames(struct debug_info *info, uint64_t address, source_frame_vector *out)
{
    out->count = 0;
    uint32_t at;
    struct debug_unit *unit = find_unit(info, address, &at, NULL);
    if (!unit)
        return;
    const struct line_table *lines = lines_of(info, unit);
    const struct line_row *found = line_table_find(lines, address);
    struct line_row row = found ? *found : (struct line_row){.file = UINT32_MAX};
    for (; at != NO_OWNER; at = unit->scopes.items[at].parent) {
        const struct die_scope *scope = describe_scope(info, &unit->scopes.items[at]);
        vector_push(out,
                    (struct source_frame){scope->name, row.line, scope->first_line, row.discriminator,
                                          row.column, scope->class_line, line_table_file(lines, row.file)});
        row = scope->call;
    }
}

void debug_info_each_function(struct debug_info *info,
                              void (*visit)(void *context, const struct source_frame *function,
                                            uint64_t start, uint64_t end),
                              void *context)
{
    vector_each (unit, &info->units) {
        walk_unit(info, unit);
        const char *producer = entry_string(info, &unit->root, DW_AT_producer);
        vector_each (range, &unit->ranges) {
            struct die_scope *scope = &unit->scopes.items[range->owner];
            if (scope->parent == NO_OWNER && describe_scope(info, scope)->name)
                visit(context,
                      &(struct source_frame){scope->name, .first_line = scope->first_line,
                                             .producer = producer},
                      range->start, range->end);
        }
    }
}

bool debug_info_function(struct debug_info *info, uint64_t address, Dwarf_Die *out)
{
    uint32_t at;
    struct debug_unit *unit = find_unit(info, address, &at, NULL);
    if (!unit || at == NO_OWNER)
        return false;
    while (unit->scopes.items[at].parent != NO_OWNER)
        at = unit->scopes.items[at].parent;
    *out = unit->scopes.items[at].entry;
    return true;
}
