#include "binary/unwind_ranges.h"

#include "base/map.h"

#include <dwarf.h>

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

/* How the entries that share this header write their addresses. */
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

void unwind_ranges_read(const struct image *image, symbol_table *out)
{
    GElf_Shdr header;
    Elf_Scn *section = image_section(image, ".eh_frame", &header);
    Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    if (!data || !data->d_buf)
        return;
    bool is_64_bit = image->header.e_ident[EI_CLASS] == ELFCLASS64;
    struct map encodings = {0}; /* by the header's offset, plus one so that none is NULL */
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next; dwarf_next_cfi(image->header.e_ident, data, true, at, &next, &entry) == 0;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            map_put(&encodings, at, (void *)(uintptr_t)(address_encoding(&entry.cie, is_64_bit) + 1));
            continue;
        }
        unsigned encoding = (unsigned)(uintptr_t)map_get(&encodings, entry.fde.CIE_pointer) - 1;
        struct cursor in = cursor_over(bytes_of(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start)));
        uint64_t start = read_encoded(&in, encoding, is_64_bit),
                 size = read_encoded(&in, encoding, is_64_bit);
        if ((encoding & ENCODING_BASE) == DW_EH_PE_pcrel)
            start += header.sh_addr + (uint64_t)(entry.fde.start - (const uint8_t *)data->d_buf);
        else if (encoding & ENCODING_BASE)
            continue;
        if (!cursor_overran(&in) && size)
            vector_push(
                out, (struct symbol){.start = start, .end = saturating_add(start, size), .range_only = true});
    }
    map_free(&encodings);
    symbols_finish(out);
}
