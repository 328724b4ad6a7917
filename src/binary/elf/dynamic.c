#include "binary/elf/dynamic.h"

struct dynamic dynamic_read(const struct image *image)
{
    struct dynamic dynamic = {.is_executable = image->header.e_type == ET_EXEC};
    struct elf_section section = image_section(image, ".dynamic");
    Elf_Data *data = section.scn ? elf_getdata(section.scn, NULL) : NULL;
    GElf_Dyn entry;
    for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
        uint64_t flags = entry.d_tag == DT_FLAGS_1 ? entry.d_un.d_val : 0;
        /* Older linkers mark a PIE only by the slot that they leave for debuggers. */
        dynamic.is_executable |= (flags & DF_1_PIE) || entry.d_tag == DT_DEBUG;
        dynamic.never_unloads |= (flags & DF_1_NODELETE) != 0;
        if (entry.d_tag != DT_NEEDED && entry.d_tag != DT_SONAME)
            continue;
        const char *name = elf_strptr(image->elf, section.header.sh_link, entry.d_un.d_val);
        if (name && entry.d_tag == DT_NEEDED)
            vector_push(&dynamic.needed, memory_string(name));
        else if (name && !dynamic.soname)
            dynamic.soname = memory_string(name);
    }
    return dynamic;
}

uint64_t dynamic_symbol(const struct image *image, const char *name)
{
    struct elf_section section = image_section(image, ".dynsym");
    Elf_Data *data = section.scn ? elf_getdata(section.scn, NULL) : NULL;
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *found = elf_strptr(image->elf, section.header.sh_link, symbol.st_name);
        if (symbol.st_shndx != SHN_UNDEF && found && strcmp(found, name) == 0)
            return symbol.st_value;
    }
    return 0;
}

void dynamic_free(struct dynamic *dynamic)
{
    free(dynamic->soname);
    string_vector_free(&dynamic->needed);
}
