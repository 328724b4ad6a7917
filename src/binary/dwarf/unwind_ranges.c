#include "binary/dwarf/unwind_ranges.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define ENCODING_FORMAT 0x0f
#define ENCODING_BASE 0x70
#define INDEX_ENTRY_SIZE 8

static uint64_t read_encoded(struct cursor *in, unsigned encoding, bool is_64_bit)
{
    switch (encoding & ENCODING_FORMAT) {
    case DW_EH_PE_absptr:
        return is_64_bit ? cursor_u64(in) : cursor_u32(in);
    case DW_EH_PE_udata4:
        return cursor_u32(in);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(in);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(in);
    default:
        cursor_fail(in);
        return 0;
    }
}

/* How the FDEs of this CIE write their addresses. */
static unsigned address_encoding(const Dwarf_CIE *common, bool is_64_bit)
{
    struct cursor in = cursor_over(bytes_of(common->augmentation_data, common->augmentation_data_size));
    for (const char *letter = common->augmentation; *letter; letter++) {
        if (*letter == 'R')
            return cursor_u8(&in);
        if (*letter == 'L')
            cursor_u8(&in);
        else if (*letter == 'P')
            read_encoded(&in, cursor_u8(&in), is_64_bit);
    }
    return DW_EH_PE_absptr;
}

static Elf_Data data_of(struct bytes section)
{
    return (Elf_Data){
        .d_buf = (void *)section.data, .d_type = ELF_T_BYTE, .d_version = EV_CURRENT, .d_size = section.size};
}

static bool has_64_bits(const struct image *image)
{
    return image->header.e_ident[EI_CLASS] == ELFCLASS64;
}

/* `shift` turns a pointer into the section into its address. The range is empty if it cannot be placed. */
static bool read_range(const struct image *image, const Dwarf_FDE *entry, unsigned encoding, uint64_t shift,
                       struct symbol *out)
{
    struct cursor in = cursor_over(bytes_of(entry->start, (size_t)(entry->end - entry->start)));
    uint64_t start = read_encoded(&in, encoding, has_64_bits(image));
    uint64_t size = read_encoded(&in, encoding, has_64_bits(image));
    if ((encoding & ENCODING_BASE) == DW_EH_PE_pcrel)
        start += shift + (uintptr_t)entry->start;
    else if (encoding & ENCODING_BASE)
        size = 0;
    *out = (struct symbol){
        .start = start, .end = saturating_add(start, cursor_overran(&in) ? 0 : size), .range_only = true};
    return !cursor_overran(&in);
}

/* `address` is the section's. Returns whether all of it could be read. */
static bool read_ranges(const struct image *image, struct bytes section, bool is_eh_frame, uint64_t address,
                        symbol_table *out)
{
    Elf_Data data = data_of(section);
    CLEANUP(map_free) struct map encodings = {0}; /* by the CIE's offset, plus one so that none is NULL */
    Dwarf_CFI_Entry entry;
    Dwarf_Off at = 0;
    bool is_whole = true;
    for (Dwarf_Off next; dwarf_next_cfi(image->header.e_ident, &data, is_eh_frame, at, &next, &entry) == 0;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            map_put(&encodings, at,
                    (void *)(uintptr_t)(address_encoding(&entry.cie, has_64_bits(image)) + 1));
            continue;
        }
        unsigned encoding = (unsigned)(uintptr_t)map_get(&encodings, entry.fde.CIE_pointer) - 1;
        struct symbol range;
        is_whole &= read_range(image, &entry.fde, encoding, address - (uintptr_t)section.data, &range);
        if (range.start < range.end)
            vector_push(out, range);
    }
    symbols_finish(out);
    /* A length of zero may end the table. */
    return is_whole && at + sizeof(uint32_t) >= section.size;
}

/* Linkers write one form of it: pairs of 32-bit offsets from the header, to a function and to its FDE. */
static struct bytes find_index(struct bytes header)
{
    static const char start[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                 DW_EH_PE_datarel | DW_EH_PE_sdata4};
    if (!bytes_start_with(header, start, sizeof start))
        return bytes_of(NULL, 0);
    struct cursor in = cursor_over(header);
    cursor_skip(&in, sizeof start + sizeof(uint32_t));
    return cursor_array(&in, cursor_u32(&in), INDEX_ENTRY_SIZE);
}

static void open_ranges(struct unwind_ranges *ranges, const struct image *image)
{
    *ranges = (struct unwind_ranges){true, image_section(image, ".eh_frame"),
                                     image_section(image, ".eh_frame_hdr")};
    if (!ranges->frames.bytes.size)
        return;
    ranges->index = find_index(ranges->header.bytes);
    if (!ranges->index.size)
        read_ranges(image, ranges->frames.bytes, true, ranges->frames.header.sh_addr, &ranges->all);
}

/* Word 0 is the function's address, and word 1 its FDE's. */
static uint64_t address_in_index(const struct unwind_ranges *ranges, size_t entry, size_t word)
{
    int32_t offset = (int32_t)load_u32(ranges->index.data + entry * INDEX_ENTRY_SIZE + word * sizeof offset);
    return ranges->header.header.sh_addr + (uint64_t)offset;
}

static bool read_indexed(const struct unwind_ranges *ranges, const struct image *image, size_t entry,
                         struct symbol *out)
{
    struct bytes section = ranges->frames.bytes;
    uint64_t address = ranges->frames.header.sh_addr, offset = address_in_index(ranges, entry, 1) - address;
    Elf_Data data = data_of(section);
    Dwarf_CFI_Entry own, common;
    Dwarf_Off next;
    if (offset >= section.size ||
        dwarf_next_cfi(image->header.e_ident, &data, true, offset, &next, &own) != 0 ||
        dwarf_cfi_cie_p(&own) || own.fde.CIE_pointer >= section.size)
        return false;
    if (dwarf_next_cfi(image->header.e_ident, &data, true, own.fde.CIE_pointer, &next, &common) != 0 ||
        !dwarf_cfi_cie_p(&common))
        return false;
    unsigned encoding = address_encoding(&common.cie, has_64_bits(image));
    return read_range(image, &own.fde, encoding, address - (uintptr_t)section.data, out) &&
           out->start < out->end;
}

/* The last range that starts at or before the address. An empty one may share its start with a real one. */
static struct symbol *find_indexed(struct unwind_ranges *ranges, const struct image *image,
                                   struct lookup_extent *extent)
{
    size_t low = 0, high = ranges->index.size / INDEX_ENTRY_SIZE;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        uint64_t start = address_in_index(ranges, middle, 0);
        extent_stop_at(extent, start);
        if (start <= extent->address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return NULL;
    uint64_t start = address_in_index(ranges, low - 1, 0);
    for (struct symbol range;
         !map_get(&ranges->found, start) && low-- && address_in_index(ranges, low, 0) == start;)
        if (read_indexed(ranges, image, low, &range) && range.start == start)
            *(struct symbol *)map_intern(&ranges->found, start, sizeof range) = range;
    return map_get(&ranges->found, start);
}

struct symbol *unwind_ranges_find(struct unwind_ranges *ranges, const struct image *image,
                                  struct lookup_extent *extent)
{
    if (!ranges->is_open)
        open_ranges(ranges, image);
    if (!ranges->index.size)
        return symbols_find_extent(&ranges->all, extent);
    struct symbol *range = find_indexed(ranges, image, extent);
    if (!range)
        return NULL;
    extent_stop_at(extent, range->end);
    return extent->address < range->end ? range : NULL;
}

void unwind_ranges_close(struct unwind_ranges *ranges)
{
    map_delete_all(&ranges->found);
    vector_free(&ranges->all);
    *ranges = (struct unwind_ranges){0};
}

bool unwind_ranges_read_debug(const struct image *image, struct bytes debug_frame, symbol_table *out)
{
    return read_ranges(image, debug_frame, false, 0, out);
}
