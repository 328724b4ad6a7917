#include "binary/elf/loaded.h"

#include "base/buffer.h"
#include "base/remote_memory.h"

#include <dwarf.h>
#include <unistd.h>

#define LARGEST_IMAGE (256 * MIB)
#define MAX_SEGMENTS 32

/* lld puts each segment a page further in memory than in the file. */
#define MAX_PAGES_OF_DRIFT 4

/* Section headers are not loaded, so these are made up. */
enum {
    SECTION_TEXT = 1,
    SECTION_SYMBOLS,
    SECTION_STRINGS,
    SECTION_CFI,
    SECTION_NAMES,
    SECTION_COUNT
};
static const char *const section_names[SECTION_COUNT] = {"",        ".text",     ".dynsym",
                                                         ".dynstr", ".eh_frame", ".shstrtab"};

struct loaded {
    struct buffer *file;
    uint64_t bias; /* an address in the process, less the file's own */
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    Elf64_Shdr sections[SECTION_COUNT];
};

#define each_segment(segment, loaded)                    \
    for (const Elf64_Phdr *segment = (loaded)->segments; \
         segment < (loaded)->segments + (loaded)->header.e_phnum; segment++)

static bool read_exactly(int32_t pid, void *to, size_t size, uint64_t address)
{
    return remote_memory_read(pid, address, to, size) == size;
}

/* Whether the headers at `address` are those of the file that is mapped at `start`. */
static bool read_headers(struct loaded *loaded, int32_t pid, uint64_t address, uint64_t start,
                         uint64_t offset)
{
    const Elf64_Ehdr *header = &loaded->header;
    if (!read_exactly(pid, &loaded->header, sizeof *header, address) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_type != ET_DYN || header->e_phnum > MAX_SEGMENTS ||
        !read_exactly(pid, loaded->segments, header->e_phnum * sizeof(Elf64_Phdr), address + header->e_phoff))
        return false;
    loaded->bias = address;
    each_segment (segment, loaded)
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            address + segment->p_vaddr - segment->p_offset + offset == start)
            return true;
    return false;
}

static bool read_segments(struct loaded *loaded, int32_t pid)
{
    struct buffer *file = loaded->file;
    each_segment (segment, loaded) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (!range_within(segment->p_offset, segment->p_filesz, LARGEST_IMAGE))
            return false;
        uint64_t end = segment->p_offset + segment->p_filesz;
        buffer_fill(file, 0, end - MIN(end, file->size));
        if (!read_exactly(pid, file->data + segment->p_offset, segment->p_filesz,
                          loaded->bias + segment->p_vaddr))
            return false;
    }
    return file->size >= sizeof loaded->header;
}

/* A section from an address to the end of its segment, or an empty one. */
static Elf64_Shdr section_from(const struct loaded *loaded, uint32_t type, uint64_t address)
{
    each_segment (segment, loaded) {
        uint64_t into = address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && address && into < segment->p_filesz)
            return (Elf64_Shdr){.sh_type = type,
                                .sh_flags = SHF_ALLOC,
                                .sh_addr = address,
                                .sh_offset = segment->p_offset + into,
                                .sh_size = segment->p_filesz - into};
    }
    return (Elf64_Shdr){0};
}

static struct cursor cursor_at(const struct loaded *loaded, uint64_t address)
{
    Elf64_Shdr rest = section_from(loaded, SHT_PROGBITS, address);
    return cursor_over(bytes_of(loaded->file->data + rest.sh_offset, rest.sh_size));
}

static void find_cfi(struct loaded *loaded, uint64_t index_address)
{
    struct cursor in = cursor_at(loaded, index_address);
    unsigned encoding = cursor_u32(&in) >> 8 & 0xff;
    int64_t distance = (int32_t)cursor_u32(&in);
    if (encoding == (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
        loaded->sections[SECTION_CFI] =
            section_from(loaded, SHT_PROGBITS, index_address + 4 + (uint64_t)distance);
}

static void find_symbols(struct loaded *loaded, uint64_t dynamic_address)
{
    Elf64_Shdr *symbols = &loaded->sections[SECTION_SYMBOLS], *strings = &loaded->sections[SECTION_STRINGS];
    AUTO_VECTOR u64_vector tables = {0};
    uint64_t strings_size = 0;
    struct cursor in = cursor_at(loaded, dynamic_address);
    for (uint64_t tag; (tag = cursor_u64(&in)) != DT_NULL;) {
        /* glibc has relocated some of these in place. */
        uint64_t value = cursor_u64(&in), address = value >= loaded->bias ? value - loaded->bias : value;
        if (tag == DT_SYMTAB)
            *symbols = section_from(loaded, SHT_DYNSYM, address);
        else if (tag == DT_STRTAB)
            *strings = section_from(loaded, SHT_STRTAB, address);
        else if (tag == DT_STRSZ)
            strings_size = value;
        if (tag == DT_STRTAB || tag == DT_HASH || tag == DT_GNU_HASH || tag == DT_VERSYM)
            vector_push(&tables, address);
    }
    /* Nothing gives the number of symbols, but one of the other tables comes right after them. */
    vector_each (address, &tables)
        if (*address > symbols->sh_addr)
            symbols->sh_size = MIN(symbols->sh_size, *address - symbols->sh_addr);
    symbols->sh_size -= symbols->sh_size % sizeof(Elf64_Sym);
    symbols->sh_link = SECTION_STRINGS;
    strings->sh_size = MIN(strings->sh_size, strings_size);

    const uint16_t text = SECTION_TEXT;
    for (uint64_t at = 0; at < symbols->sh_size; at += sizeof(Elf64_Sym)) {
        uint8_t *section = loaded->file->data + symbols->sh_offset + at + offsetof(Elf64_Sym, st_shndx);
        if (load_u16(section) != SHN_UNDEF && load_u16(section) < SHN_LORESERVE)
            memcpy(section, &text, sizeof text);
    }
}

static void add_section_headers(struct loaded *loaded)
{
    struct buffer *file = loaded->file;
    Elf64_Shdr *names = &loaded->sections[SECTION_NAMES];
    *names = (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = file->size};
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        loaded->sections[i].sh_name = (uint32_t)(file->size - names->sh_offset);
        buffer_string(file, section_names[i]);
    }
    names->sh_size = file->size - names->sh_offset;
    buffer_fill(file, 0, align_up(file->size, 8) - file->size);
    loaded->header.e_shoff = file->size;
    loaded->header.e_shentsize = sizeof(Elf64_Shdr);
    loaded->header.e_shnum = SECTION_COUNT;
    loaded->header.e_shstrndx = SECTION_NAMES;
    buffer_add(file, loaded->sections, sizeof loaded->sections);
    memcpy(file->data, &loaded->header, sizeof loaded->header);
}

struct image *loaded_image(int32_t pid, uint64_t start, uint64_t offset, const char *name)
{
    AUTO_BUFFER struct buffer file = {0};
    struct loaded loaded = {&file};
    bool found = false;
    for (uint64_t pages = 0; !found && pages <= MAX_PAGES_OF_DRIFT; pages++)
        found = read_headers(&loaded, pid, start - offset - pages * (uint64_t)getpagesize(), start, offset);
    if (!found || !read_segments(&loaded, pid))
        return NULL;
    each_segment (segment, &loaded) {
        if (segment->p_type == PT_GNU_EH_FRAME)
            find_cfi(&loaded, segment->p_vaddr);
        else if (segment->p_type == PT_DYNAMIC)
            find_symbols(&loaded, segment->p_vaddr);
        else if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            loaded.sections[SECTION_TEXT] = (Elf64_Shdr){0,
                                                         SHT_PROGBITS,
                                                         SHF_ALLOC | SHF_EXECINSTR,
                                                         segment->p_vaddr,
                                                         segment->p_offset,
                                                         segment->p_filesz};
    }
    add_section_headers(&loaded);
    return image_from_memory(buffer_bytes(&file), name);
}
