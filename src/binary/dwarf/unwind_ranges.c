#include "binary/dwarf/unwind_ranges.h"

#include "base/map.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define ENCODING_FORMAT 0x0f
#define ENCODING_BASE 0x70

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

/* `address` is the section's. Returns whether all of it could be read. */
static bool read_ranges(const struct image *image, struct bytes section, bool is_eh_frame, uint64_t address,
                        symbol_table *out)
{
    Elf_Data data = {
        .d_buf = (void *)section.data, .d_type = ELF_T_BYTE, .d_version = EV_CURRENT, .d_size = section.size};
    bool is_64_bit = image->header.e_ident[EI_CLASS] == ELFCLASS64;
    CLEANUP(map_free) struct map encodings = {0}; /* by the CIE's offset, plus one so that none is NULL */
    Dwarf_CFI_Entry entry;
    Dwarf_Off at = 0;
    bool is_whole = true;
    for (Dwarf_Off next; dwarf_next_cfi(image->header.e_ident, &data, is_eh_frame, at, &next, &entry) == 0;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            map_put(&encodings, at, (void *)(uintptr_t)(address_encoding(&entry.cie, is_64_bit) + 1));
            continue;
        }
        unsigned encoding = (unsigned)(uintptr_t)map_get(&encodings, entry.fde.CIE_pointer) - 1;
        struct cursor in = cursor_over(bytes_of(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start)));
        uint64_t start = read_encoded(&in, encoding, is_64_bit),
                 size = read_encoded(&in, encoding, is_64_bit);
        is_whole &= !cursor_overran(&in);
        if ((encoding & ENCODING_BASE) == DW_EH_PE_pcrel)
            start += address + (uint64_t)(entry.fde.start - section.data);
        else if (encoding & ENCODING_BASE)
            continue;
        if (!cursor_overran(&in) && size)
            vector_push(
                out, (struct symbol){.start = start, .end = saturating_add(start, size), .range_only = true});
    }
    symbols_finish(out);
    /* A length of zero may end the table. */
    return is_whole && at + sizeof(uint32_t) >= section.size;
}

void unwind_ranges_read(const struct image *image, symbol_table *out)
{
    struct elf_section section = image_section(image, ".eh_frame");
    if (section.bytes.size)
        read_ranges(image, section.bytes, true, section.header.sh_addr, out);
}

bool unwind_ranges_read_debug(const struct image *image, struct bytes debug_frame, symbol_table *out)
{
    return read_ranges(image, debug_frame, false, 0, out);
}
