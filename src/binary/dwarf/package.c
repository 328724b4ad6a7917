#include "binary/dwarf/package.h"

#include "base/map.h"

#include <dwarf.h>

/* The sections that are read. Those before PART_STRINGS are divided among the units. */
enum part {
    PART_ENTRIES,
    PART_ABBREVIATIONS,
    PART_STRING_OFFSETS,
    PART_RANGE_LISTS,
    PART_STRINGS,
    PART_INDEX,
    PART_COUNT,
};

static const char *const part_names[PART_COUNT + 1] = {".debug_info.dwo",        ".debug_abbrev.dwo",
                                                       ".debug_str_offsets.dwo", ".debug_rnglists.dwo",
                                                       ".debug_str.dwo",         ".debug_cu_index"};

/* DW_SECT_*, which heads a column of the index. GNU's index has another use for 8, but DWARF 4 never asks. */
static const uint32_t part_columns[PART_STRINGS] = {1, 3, 6, 8};

#define STRING_OFFSETS_HEADER_SIZE 4 /* after its length */
#define RANGE_LISTS_HEADER_SIZE 8

struct package {
    struct debug_sections sections;
    struct bytes parts[PART_COUNT];
    bool is_gnu;
    struct bytes columns, offsets, sizes; /* of the index; the last two have a row for each unit */
    struct map rows;                      /* by unit ID: the index's 32-bit row number, counting from 1 */
    struct map units;                     /* those that are open, by their Dwarf */
};

struct package_unit {
    struct debug_sections sections;
    struct skeleton skeleton;
    struct bytes parts[PART_COUNT]; /* its own share of each, after any header */
    Dwarf_Half version;
    uint8_t address_size, offset_size;
    size_t range_lists_header_size;
};

static bool read_index(struct package *package, struct error *err)
{
    struct cursor in = cursor_over(package->parts[PART_INDEX]);
    uint32_t version = cursor_u32(&in);
    uint64_t column_count = cursor_u32(&in), unit_count = cursor_u32(&in), slot_count = cursor_u32(&in);
    struct bytes ids = cursor_array(&in, slot_count, sizeof(uint64_t));
    struct bytes rows = cursor_array(&in, slot_count, sizeof(uint32_t));
    package->columns = cursor_array(&in, column_count, sizeof(uint32_t));
    package->offsets = cursor_array(&in, unit_count, package->columns.size);
    package->sizes = cursor_array(&in, unit_count, package->columns.size);
    if (cursor_overran(&in))
        return error_set(err, "its index of units is missing or damaged");
    if (version != 2 && version != 5)
        return error_set(err, "its index of units has the unknown version %u", version);
    package->is_gnu = version == 2;
    for (size_t slot = 0; slot < slot_count; slot++) {
        const uint8_t *row = rows.data + slot * sizeof(uint32_t);
        if (load_u32(row) && load_u32(row) <= unit_count)
            map_put(&package->rows, load_u64(ids.data + slot * sizeof(uint64_t)), (void *)row);
    }
    return true;
}

struct package *package_open(struct image *image, struct error *err)
{
    struct debug_sections sections;
    if (!debug_sections_unpack(&sections, image, part_names, err))
        return NULL;
    struct package *package = memory_new(struct package);
    package->sections = sections;
    for (size_t i = 0; i < PART_COUNT; i++)
        package->parts[i] = image_section(sections.image, part_names[i]).bytes;
    if (read_index(package, err))
        return package;
    package_close(package);
    return NULL;
}

void package_close(struct package *package)
{
    if (!package)
        return;
    map_each (slot, &package->units)
        debug_sections_close(&((struct package_unit *)slot->value)->sections);
    map_delete_all(&package->units);
    map_free(&package->rows);
    debug_sections_close(&package->sections);
    free(package);
}

static struct cursor cursor_at(struct bytes bytes, uint64_t offset)
{
    struct cursor in = cursor_over(bytes);
    cursor_skip(&in, offset);
    return in;
}

static struct bytes share_of(const struct package *package, size_t row, enum part part)
{
    for (size_t at = 0; at < package->columns.size; at += sizeof(uint32_t)) {
        if (load_u32(package->columns.data + at) != part_columns[part])
            continue;
        size_t cell = row * package->columns.size + at;
        struct cursor in = cursor_at(package->parts[part], load_u32(package->offsets.data + cell));
        return cursor_bytes(&in, load_u32(package->sizes.data + cell));
    }
    return bytes_of(NULL, 0);
}

/* Drops a DWARF 5 table's length and so many more bytes, and returns how many that makes. */
static size_t drop_header(struct bytes *table, size_t size)
{
    struct cursor in = cursor_over(*table);
    if (cursor_u32(&in) == UINT32_MAX)
        cursor_u64(&in);
    cursor_skip(&in, size);
    size_t dropped = cursor_offset(&in);
    *table = cursor_bytes(&in, cursor_left(&in));
    return dropped;
}

static bool find_root(struct package_unit *unit, Dwarf_Die *root)
{
    Dwarf_CU *cu = NULL;
    uint64_t id = 0;
    return dwarf_get_units(unit->sections.dwarf, NULL, &cu, NULL, NULL, NULL, NULL) == 0 &&
           dwarf_cu_info(cu, &unit->version, NULL, root, NULL, &id, &unit->address_size,
                         &unit->offset_size) == 0 &&
           root->addr && id == unit->skeleton.id;
}

struct package_unit *package_open_unit(struct package *package, const struct skeleton *skeleton,
                                       Dwarf_Die *root, struct error *err)
{
    if (package->is_gnu && !skeleton->is_gnu) {
        (void)error_set(err, "its packer does not know DWARF 5; use llvm-dwp, or build with -gdwarf-4");
        return NULL;
    }
    const uint8_t *row = map_get(&package->rows, skeleton->id);
    if (!row) {
        (void)error_set(err, "it lacks a unit, or is from another build");
        return NULL;
    }
    struct package_unit unit = {.skeleton = *skeleton, .parts[PART_STRINGS] = package->parts[PART_STRINGS]};
    for (enum part part = 0; part < PART_STRINGS; part++)
        unit.parts[part] = share_of(package, load_u32(row) - 1, part);
    if (!debug_sections_make(&unit.sections, package->sections.image, part_names, unit.parts,
                             PART_ABBREVIATIONS + 1, err))
        return NULL;
    if (!find_root(&unit, root)) {
        debug_sections_close(&unit.sections);
        (void)error_set(err, "one of its units is damaged");
        return NULL;
    }
    /* Attributes point into the copy. */
    unit.parts[PART_ENTRIES] = image_section(unit.sections.image, part_names[PART_ENTRIES]).bytes;
    if (unit.version >= 5) {
        drop_header(&unit.parts[PART_STRING_OFFSETS], STRING_OFFSETS_HEADER_SIZE);
        unit.range_lists_header_size = drop_header(&unit.parts[PART_RANGE_LISTS], RANGE_LISTS_HEADER_SIZE);
    }
    return memcpy(map_intern(&package->units, (uintptr_t)unit.sections.dwarf, sizeof unit), &unit,
                  sizeof unit);
}

const struct package_unit *package_unit_of(const struct package *package, Dwarf_CU *cu)
{
    return package ? map_get(&package->units, (uintptr_t)dwarf_cu_getdwarf(cu)) : NULL;
}

/* A number of up to eight bytes, in little-endian order. */
static uint64_t take_number(struct cursor *in, size_t size)
{
    struct bytes bytes = cursor_bytes(in, size);
    uint64_t value = 0;
    while (bytes.size)
        value = value << 8 | bytes.data[--bytes.size];
    return value;
}

/* An item of a table of numbers. If there is none, `asker` fails. */
static uint64_t look_up(struct bytes table, uint64_t index, size_t size, struct cursor *asker)
{
    struct cursor in = cursor_over(table);
    cursor_array(&in, index, size);
    uint64_t value = take_number(&in, size);
    if (cursor_overran(&in))
        cursor_fail(asker);
    return value;
}

static struct cursor value_of(const struct package_unit *unit, const Dwarf_Attribute *attribute)
{
    struct bytes entries = unit->parts[PART_ENTRIES];
    return cursor_at(entries, (uintptr_t)attribute->valp - (uintptr_t)entries.data);
}

/* The number in an attribute whose form is an index. */
static uint64_t take_index(struct cursor *in, unsigned form)
{
    if (form >= DW_FORM_strx1 && form <= DW_FORM_strx4)
        return take_number(in, form - DW_FORM_strx1 + 1);
    if (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4)
        return take_number(in, form - DW_FORM_addrx1 + 1);
    if (form != DW_FORM_strx && form != DW_FORM_GNU_str_index && form != DW_FORM_addrx &&
        form != DW_FORM_GNU_addr_index && form != DW_FORM_rnglistx)
        cursor_fail(in);
    return cursor_varint(in);
}

const char *package_string(const struct package_unit *unit, Dwarf_Attribute *attribute)
{
    if (attribute->form == DW_FORM_string)
        return dwarf_formstring(attribute);
    struct cursor value = value_of(unit, attribute);
    uint64_t index = take_index(&value, attribute->form);
    uint64_t offset = look_up(unit->parts[PART_STRING_OFFSETS], index, unit->offset_size, &value);
    struct cursor text = cursor_at(unit->parts[PART_STRINGS], offset);
    const char *string = cursor_string(&text);
    return cursor_overran(&value) || cursor_overran(&text) ? NULL : string;
}

/* Takes an index into the skeleton's addresses, and returns that address. */
static uint64_t take_address(const struct package_unit *unit, struct cursor *in, unsigned form)
{
    if (form == DW_FORM_addr)
        return take_number(in, unit->address_size);
    return look_up(unit->skeleton.addresses, take_index(in, form), unit->address_size, in);
}

static void add_range(u64_vector *bounds, const struct cursor *from, uint64_t start, uint64_t end)
{
    if (cursor_overran(from))
        return;
    vector_push(bounds, start);
    vector_push(bounds, end);
}

/* A list in .debug_ranges. */
static bool read_address_pairs(const struct package_unit *unit, uint64_t offset, u64_vector *bounds)
{
    struct cursor in = cursor_at(unit->skeleton.ranges, offset);
    uint64_t base = unit->skeleton.base, new_base = unit->address_size == 4 ? UINT32_MAX : UINT64_MAX;
    for (;;) {
        uint64_t start = take_number(&in, unit->address_size), end = take_number(&in, unit->address_size);
        if (!start && !end)
            return !cursor_overran(&in);
        if (start == new_base)
            base = end;
        else
            add_range(bounds, &in, base + start, base + end);
    }
}

/* A list in .debug_rnglists.dwo. Nothing relocates that, so it has no addresses of its own. */
static bool read_range_list(const struct package_unit *unit, uint64_t offset, u64_vector *bounds)
{
    struct cursor in = cursor_at(unit->parts[PART_RANGE_LISTS], offset);
    for (uint64_t base = unit->skeleton.base, start, end;;) {
        switch (cursor_u8(&in)) {
        case DW_RLE_end_of_list:
            return !cursor_overran(&in);
        case DW_RLE_base_addressx:
            base = take_address(unit, &in, DW_FORM_addrx);
            continue;
        case DW_RLE_startx_endx:
            start = take_address(unit, &in, DW_FORM_addrx);
            end = take_address(unit, &in, DW_FORM_addrx);
            break;
        case DW_RLE_startx_length:
            start = take_address(unit, &in, DW_FORM_addrx);
            end = start + cursor_varint(&in);
            break;
        case DW_RLE_offset_pair:
            start = base + cursor_varint(&in);
            end = base + cursor_varint(&in);
            break;
        default:
            return false;
        }
        add_range(bounds, &in, start, end);
    }
}

static bool read_ranges(const struct package_unit *unit, const Dwarf_Attribute *ranges, u64_vector *bounds)
{
    struct cursor in = value_of(unit, ranges);
    if (ranges->form == DW_FORM_rnglistx) {
        uint64_t offset = look_up(unit->parts[PART_RANGE_LISTS], cursor_varint(&in), unit->offset_size, &in);
        return !cursor_overran(&in) && read_range_list(unit, offset, bounds);
    }
    uint64_t offset = take_number(&in, unit->offset_size);
    if (ranges->form != DW_FORM_sec_offset || cursor_overran(&in))
        return false;
    if (unit->version < 5)
        return read_address_pairs(unit, offset, bounds);
    return read_range_list(unit, offset - unit->range_lists_header_size, bounds);
}

static bool is_length(unsigned form)
{
    return form == DW_FORM_data1 || form == DW_FORM_data2 || form == DW_FORM_data4 || form == DW_FORM_data8 ||
           form == DW_FORM_udata || form == DW_FORM_implicit_const;
}

bool package_ranges(const struct package_unit *unit, Dwarf_Die *entry, u64_vector *bounds)
{
    Dwarf_Attribute ranges, low, high;
    if (dwarf_attr(entry, DW_AT_ranges, &ranges))
        return read_ranges(unit, &ranges, bounds);
    if (!dwarf_attr(entry, DW_AT_low_pc, &low) || !dwarf_attr(entry, DW_AT_high_pc, &high))
        return true;
    struct cursor in = value_of(unit, &low);
    uint64_t start = take_address(unit, &in, low.form), end;
    if (cursor_overran(&in))
        return false;
    if (is_length(high.form)) {
        Dwarf_Word length;
        if (dwarf_formudata(&high, &length) != 0)
            return false;
        end = start + length;
    } else {
        in = value_of(unit, &high);
        end = take_address(unit, &in, high.form);
    }
    add_range(bounds, &in, start, end);
    return !cursor_overran(&in);
}
