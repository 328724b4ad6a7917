#include "binary/debug_info.h"

#include "base/file.h"
#include "base/map.h"
#include "binary/demangle.h"
#include "binary/line_table.h"

#include <dwarf.h>

#define NO_SCOPE UINT32_MAX
#define DEEPEST_NESTING 1024
#define MOST_ORIGINS 16
#define GNU_DISCRIMINATOR 0x2136 /* an attribute that elfutils 0.188 has no name for */

/* Addresses that belong to a unit or to a scope. */
struct range {
    uint64_t start, end;
    uint64_t reach; /* the furthest end of this range and all before it */
    uint32_t owner;
};

typedef VECTOR(struct range) range_vector;

/* A function, or a call that was inlined into the scope `parent`. */
struct scope {
    Dwarf_Die entry;
    uint32_t parent;
    bool described; /* the rest is known */
    uint32_t first_line, call_line, call_discriminator;
    const char *name;
};

struct unit {
    Dwarf_Die entry; /* for a split unit, its skeleton */
    bool split, walked, lines_read;
    struct line_table lines;
    VECTOR(struct scope) scopes;
    range_vector ranges;
};

struct debug_info {
    const struct image *image;
    struct notes *notes;
    Dwarf *dwarf, *shared;
    struct line_sections line_sections;
    range_vector code; /* the executable sections */
    VECTOR(struct unit) units;
    range_vector ranges;
    struct map texts; /* our readable copies, by the address of the original */
};

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const struct range *)left)->start, ((const struct range *)right)->start);
}

static void finish_ranges(range_vector *ranges)
{
    vector_sort(ranges, compare_ranges);
    uint64_t reach = 0;
    vector_each (range, ranges)
        range->reach = reach = MAX(reach, range->end);
}

/* The first or the last owner whose range holds the address. */
static uint32_t find_owner(const range_vector *ranges, uint64_t address, bool last)
{
    uint32_t found = NO_SCOPE;
    size_t i;
    vector_count_up_to(i, ranges, start, address);
    while (i-- && ranges->items[i].reach > address) {
        const struct range *range = &ranges->items[i];
        if (range->end > address && (found == NO_SCOPE || (range->owner > found) == last))
            found = range->owner;
    }
    return found;
}

static bool add_ranges(const struct debug_info *info, Dwarf_Die *entry, uint32_t owner, range_vector *ranges)
{
    size_t before = ranges->count;
    Dwarf_Addr base, start, end;
    /* Functions that the linker dropped keep their entries, at addresses outside the code. */
    for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;)
        if (start < end && find_owner(&info->code, start, false) != NO_SCOPE)
            vector_push(ranges, (struct range){.start = start, .end = end, .owner = owner});
    return ranges->count > before;
}

static bool may_hold_code(int tag)
{
    return tag != DW_TAG_subroutine_type && tag != DW_TAG_array_type && tag != DW_TAG_call_site &&
           tag != DW_TAG_GNU_call_site;
}

static void walk_children(const struct debug_info *info, struct unit *unit, Dwarf_Die *outer, uint32_t parent,
                          unsigned depth)
{
    Dwarf_Die entry;
    if (depth > DEEPEST_NESTING || dwarf_child(outer, &entry) != 0)
        return;
    do {
        int tag = dwarf_tag(&entry);
        uint32_t scope = parent, next = (uint32_t)unit->scopes.count;
        bool inlined = tag == DW_TAG_inlined_subroutine;
        if (inlined || tag == DW_TAG_subprogram) {
            /* An inlined call with no code of its own can still be the parent of one that has. */
            if (add_ranges(info, &entry, next, &unit->ranges) || inlined) {
                vector_push(&unit->scopes, (struct scope){entry, inlined ? parent : NO_SCOPE});
                scope = next;
            }
        }
        if (may_hold_code(tag))
            walk_children(info, unit, &entry, scope, depth + 1);
    } while (dwarf_siblingof(&entry, &entry) == 0);
}

/* dwarf_attr_integrate() does this too, but opens a split unit's file if a reference leads to its skeleton.
 */
static Dwarf_Attribute *inherited_attribute(Dwarf_Die *entry, unsigned name, Dwarf_Attribute *out)
{
    Dwarf_Die origin;
    for (int steps = 0; entry && steps < MOST_ORIGINS; steps++) {
        if (dwarf_attr(entry, name, out))
            return out;
        if (!dwarf_attr(entry, DW_AT_abstract_origin, out) && !dwarf_attr(entry, DW_AT_specification, out))
            break;
        entry = dwarf_formref_die(out, &origin);
    }
    return NULL;
}

static const char *string_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(inherited_attribute(entry, name, &attribute));
}

static const char *own_string_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(entry, name, &attribute));
}

static bool number_attribute(Dwarf_Die *entry, unsigned name, Dwarf_Word *value)
{
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), value) == 0;
}

/* A path as the compiler wrote it, made whole with the folder that it ran in. */
static char *whole_path(struct unit *unit, const char *path)
{
    const char *folder = own_string_attribute(&unit->entry, DW_AT_comp_dir);
    return path[0] == '/' || !folder || folder[0] != '/' ? memory_string(path)
                                                         : memory_format("%s/%s", folder, path);
}

static bool open_split_unit(const struct debug_info *info, struct unit *unit, Dwarf_Die *root)
{
    const char *name = own_string_attribute(&unit->entry, DW_AT_dwo_name);
    if (!name)
        name = own_string_attribute(&unit->entry, DW_AT_GNU_dwo_name);
    AUTO_FREE char *path = whole_path(unit, name ? name : "");
    /* libdw would open whatever is there, even a FIFO, and any file that it names in turn. */
    struct image *image = image_open(path);
    struct error err = {0};
    bool is_safe = image && image_check_packing(image, &err);
    image_close(image);
    if (is_safe && dwarf_cu_info(unit->entry.cu, NULL, NULL, NULL, root, NULL, NULL, NULL) == 0 && root->cu) {
        dwarf_setalt(dwarf_cu_getdwarf(root->cu), info->shared ? info->shared : info->dwarf);
        return true;
    }
    if (err.message[0]) {
        notes_add(info->notes, "%s: inline frames are missing, since %s", path, err.message);
        return false;
    }
    AUTO_FREE char *package = memory_format("%s.dwp", info->image->path);
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, package, 0, NULL);
    if (fd >= 0)
        notes_add(info->notes,
                  "%s: .dwp files cannot be read, so inline frames are missing; keep the .dwo files",
                  package);
    else
        notes_add(info->notes, "%s: inline frames are missing, since %s is missing or from another build",
                  info->image->path, path);
    return false;
}

static void walk_unit(const struct debug_info *info, struct unit *unit)
{
    if (unit->walked)
        return;
    unit->walked = true;
    Dwarf_Die root = unit->entry;
    /* A skeleton may hold the inlined calls itself (-fsplit-dwarf-inlining). */
    if (unit->split && !open_split_unit(info, unit, &root))
        root = unit->entry;
    walk_children(info, unit, &root, NO_SCOPE, 0);
    finish_ranges(&unit->ranges);
}

/* Units are indexed by their own ranges, since clang writes no .debug_aranges. */
static void index_units(struct debug_info *info)
{
    GElf_Shdr header;
    const char *name;
    for (Elf_Scn *section = NULL; (section = image_next_section(info->image, section, &header, &name));)
        if (header.sh_flags & SHF_EXECINSTR)
            vector_push(&info->code,
                        (struct range){.start = header.sh_addr, .end = header.sh_addr + header.sh_size});
    finish_ranges(&info->code);

    uint8_t type;
    Dwarf_Die entry;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(info->dwarf, unit, &unit, NULL, &type, &entry, NULL) == 0;)
        if ((type == DW_UT_compile || type == DW_UT_skeleton) &&
            add_ranges(info, &entry, (uint32_t)info->units.count, &info->ranges))
            vector_push(&info->units, (struct unit){.entry = entry, .split = type == DW_UT_skeleton});
    finish_ranges(&info->ranges);
}

struct debug_info *debug_info_open(struct image *image, struct image *shared, struct notes *notes)
{
    static const char *const needed[] = {"info", "abbrev",      "addr",   "line",     "line_str",
                                         "str",  "str_offsets", "ranges", "rnglists", NULL};
    struct error err;
    Dwarf *dwarf = image_dwarf(image, needed, &err);
    if (!dwarf) {
        notes_add(notes, "%s: cannot read its debug information: %s", image->path, err.message);
        return NULL;
    }
    struct debug_info *info = memory_new(struct debug_info);
    *info = (struct debug_info){.image = image, .notes = notes, .dwarf = dwarf};
    info->line_sections = (struct line_sections){image_debug_bytes(image, ".debug_line"),
                                                 image_debug_bytes(image, ".debug_line_str"),
                                                 image_debug_bytes(image, ".debug_str")};
    if (shared) {
        info->shared = image_dwarf(shared, needed, &err);
        if (!info->shared)
            notes_add(notes, "%s: cannot read its debug information: %s", shared->path, err.message);
        dwarf_setalt(dwarf, info->shared);
    }
    index_units(info);
    return info;
}

void debug_info_close(struct debug_info *info)
{
    if (!info)
        return;
    vector_each (unit, &info->units) {
        line_table_free(&unit->lines);
        vector_free(&unit->scopes);
        vector_free(&unit->ranges);
    }
    vector_free(&info->units);
    vector_free(&info->ranges);
    vector_free(&info->code);
    map_free(&info->texts);
    dwarf_end(info->dwarf);
    dwarf_end(info->shared);
    free(info);
}

static const char *linkage_name(Dwarf_Die *entry)
{
    const char *name = string_attribute(entry, DW_AT_linkage_name);
    if (!name)
        name = string_attribute(entry, DW_AT_MIPS_linkage_name);
    return name ? name : string_attribute(entry, DW_AT_name);
}

static const char *function_name(struct debug_info *info, Dwarf_Die *entry, struct arena *arena)
{
    const char *name = linkage_name(entry);
    if (!name)
        return "[unknown]";
    if (!map_get(&info->texts, (uintptr_t)name))
        map_put(&info->texts, (uintptr_t)name, (void *)demangle(name, arena));
    return map_get(&info->texts, (uintptr_t)name);
}

static const char *file_name(struct debug_info *info, struct unit *unit, const char *path,
                             struct arena *arena)
{
    if (path && !map_get(&info->texts, (uintptr_t)path)) {
        AUTO_FREE char *whole = whole_path(unit, path);
        map_put(&info->texts, (uintptr_t)path, arena_string(arena, whole));
    }
    return path ? map_get(&info->texts, (uintptr_t)path) : NULL;
}

static const struct line_table *lines_of(const struct debug_info *info, struct unit *unit)
{
    Dwarf_Word offset;
    if (!unit->lines_read && number_attribute(&unit->entry, DW_AT_stmt_list, &offset) &&
        !line_table_read(&unit->lines, &info->line_sections, offset,
                         own_string_attribute(&unit->entry, DW_AT_comp_dir)))
        notes_add(info->notes, "%s: some lines are missing, since its line tables are damaged",
                  info->image->path);
    unit->lines_read = true;
    return &unit->lines;
}

static struct source_place line_of(struct debug_info *info, struct unit *unit, uint64_t address,
                                   struct arena *arena)
{
    const struct line_row *row = line_table_find(lines_of(info, unit), address);
    if (!row)
        return (struct source_place){0};
    return (struct source_place){
        .file = file_name(info, unit, line_table_file(&unit->lines, row->file), arena), .line = row->line};
}

static struct source_place call_site_of(struct debug_info *info, struct unit *unit, Dwarf_Die *call,
                                        struct arena *arena)
{
    struct source_place place = {0};
    Dwarf_Word number;
    if (number_attribute(call, DW_AT_call_file, &number))
        place.file = file_name(info, unit, line_table_file(lines_of(info, unit), number), arena);
    if (number_attribute(call, DW_AT_call_line, &number))
        place.line = (uint32_t)number;
    return place;
}

/* Returns the unit around an address, or NULL, and its innermost scope there, which may be NO_SCOPE. */
static struct unit *find_unit(struct debug_info *info, uint64_t address, uint32_t *innermost)
{
    uint32_t owner = find_owner(&info->ranges, address, false);
    if (owner == NO_SCOPE)
        return NULL;
    struct unit *unit = &info->units.items[owner];
    walk_unit(info, unit);
    /* Scopes are numbered outside in, so the last one around an address is the innermost. */
    *innermost = find_owner(&unit->ranges, address, true);
    return unit;
}

const struct source_chain *debug_info_source(struct debug_info *info, uint64_t address, struct arena *arena)
{
    uint32_t innermost, count = 1;
    struct unit *unit = find_unit(info, address, &innermost);
    if (!unit)
        return NULL;
    for (uint32_t at = innermost; at != NO_SCOPE && unit->scopes.items[at].parent != NO_SCOPE;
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

static const struct scope *describe_scope(struct scope *scope)
{
    if (scope->described)
        return scope;
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    scope->described = true;
    scope->name = linkage_name(&scope->entry);
    if (dwarf_formudata(inherited_attribute(&scope->entry, DW_AT_decl_line, &attribute), &number) == 0)
        scope->first_line = (uint32_t)number;
    if (number_attribute(&scope->entry, DW_AT_call_line, &number))
        scope->call_line = (uint32_t)number;
    if (number_attribute(&scope->entry, GNU_DISCRIMINATOR, &number))
        scope->call_discriminator = (uint32_t)number;
    return scope;
}

void debug_info_frames(struct debug_info *info, uint64_t address, source_frame_vector *out)
{
    out->count = 0;
    uint32_t at;
    struct unit *unit = find_unit(info, address, &at);
    if (!unit)
        return;
    const struct line_row *row = line_table_find(lines_of(info, unit), address);
    uint32_t line = row ? row->line : 0, discriminator = row ? row->discriminator : 0;
    for (; at != NO_SCOPE; at = unit->scopes.items[at].parent) {
        const struct scope *scope = describe_scope(&unit->scopes.items[at]);
        vector_push(out, (struct source_frame){scope->name, line, scope->first_line, discriminator});
        line = scope->call_line;
        discriminator = scope->call_discriminator;
    }
}

void debug_info_each_function(struct debug_info *info,
                              void (*visit)(void *context, const struct source_frame *function,
                                            uint64_t start, uint64_t end),
                              void *context)
{
    vector_each (unit, &info->units) {
        walk_unit(info, unit);
        vector_each (range, &unit->ranges) {
            struct scope *scope = &unit->scopes.items[range->owner];
            if (scope->parent == NO_SCOPE && describe_scope(scope)->name)
                visit(context, &(struct source_frame){scope->name, .first_line = scope->first_line},
                      range->start, range->end);
        }
    }
}
