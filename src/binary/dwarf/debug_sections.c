#include "binary/dwarf/debug_sections.h"

#include "base/text.h"
#include "base/unpacking.h"

#include <endian.h>
#include <libdeflate.h>
#include <zstd.h>

#define COMPRESSION_NONE 0
#define COMPRESSION_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */

#define GNU_MAGIC "ZLIB" /* starts a .zdebug_ section, before its unpacked size */

/* A section as it is stored. */
struct stored {
    Elf_Scn *section;
    const char *name;
    unsigned compression;
    struct bytes contents; /* after any header */
    uint64_t size;         /* once unpacked */
};

typedef VECTOR(struct stored) stored_vector;

static bool read_stored(const struct image *image, const struct elf_section *section, struct stored *out,
                        struct error *err)
{
    const char *name = section->name;
    struct bytes whole = section->bytes;
    if (!whole.data)
        return error_set(err, "%s runs past the end of the file", name);
    struct cursor in = cursor_over(whole);
    *out = (struct stored){section->scn, name, COMPRESSION_NONE, .size = whole.size};
    if (section->header.sh_flags & SHF_COMPRESSED) {
        GElf_Chdr compression;
        if (!gelf_getchdr(section->scn, &compression))
            return error_set(err, "%s cannot be unpacked: %s", name, elf_errmsg(-1));
        if (compression.ch_type != ELFCOMPRESS_ZLIB && compression.ch_type != COMPRESSION_ZSTD)
            return error_set(err, "%s has the unknown compression type %u", name, compression.ch_type);
        cursor_skip(&in, gelf_fsize(image->elf, ELF_T_CHDR, 1, EV_CURRENT));
        out->compression = compression.ch_type;
        out->size = compression.ch_size;
    } else if (text_starts_with(name, ".zdebug_") && bytes_start_with(whole, GNU_MAGIC, strlen(GNU_MAGIC))) {
        cursor_skip(&in, strlen(GNU_MAGIC));
        out->compression = ELFCOMPRESS_ZLIB;
        out->size = be64toh(cursor_u64(&in));
    }
    out->contents = cursor_bytes(&in, cursor_left(&in));
    if (!unpacking_is_allowed(out->size, whole.size, UNPACKING_RATIO_OF_SECTIONS))
        return error_set(err, "%s unpacks to " UNPACKING_LIMIT_TEXT, name, UNPACKING_RATIO_OF_SECTIONS);
    return true;
}

static bool unpack(const struct stored *stored, void *to)
{
    struct bytes from = stored->contents;
    if (stored->compression == COMPRESSION_NONE) {
        if (from.size)
            memcpy(to, from.data, from.size);
        return true;
    }
    if (stored->compression == COMPRESSION_ZSTD)
        return ZSTD_decompress(to, stored->size, from.data, from.size) == stored->size;
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    if (!state)
        memory_exhausted(stored->size);
    enum libdeflate_result result =
        libdeflate_zlib_decompress(state, from.data, from.size, to, stored->size, NULL);
    libdeflate_free_decompressor(state);
    return result == LIBDEFLATE_SUCCESS;
}

/* Appends a structure in the class and byte order of `like`, given it in both classes. */
static void add_structure(struct buffer *out, const struct image *like, Elf_Type type, void *wide,
                          void *narrow)
{
    size_t size = gelf_fsize(like->elf, type, 1, EV_CURRENT);
    Elf_Data from = {.d_buf = gelf_getclass(like->elf) == ELFCLASS64 ? wide : narrow,
                     .d_type = type,
                     .d_version = EV_CURRENT,
                     .d_size = size};
    Elf_Data to = from;
    to.d_buf = buffer_room(out, size);
    gelf_xlatetof(like->elf, &to, &from, like->header.e_ident[EI_DATA]);
    out->size += size;
}

static void add_file_header(struct buffer *out, const struct image *like, uint16_t section_count)
{
    uint16_t size = (uint16_t)gelf_fsize(like->elf, ELF_T_EHDR, 1, EV_CURRENT);
    uint16_t entry_size = (uint16_t)gelf_fsize(like->elf, ELF_T_SHDR, 1, EV_CURRENT);
#define FIELDS                                                                                     \
    .e_type = like->header.e_type, .e_machine = like->header.e_machine, .e_version = EV_CURRENT,   \
    .e_flags = like->header.e_flags, .e_ehsize = size, .e_shoff = size, .e_shentsize = entry_size, \
    .e_shnum = section_count, .e_shstrndx = (uint16_t)(section_count - 1)
    Elf64_Ehdr wide = {FIELDS};
    Elf32_Ehdr narrow = {FIELDS};
#undef FIELDS
    memcpy(wide.e_ident, like->header.e_ident, EI_NIDENT);
    memcpy(narrow.e_ident, like->header.e_ident, EI_NIDENT);
    add_structure(out, like, ELF_T_EHDR, &wide, &narrow);
}

static void add_section_header(struct buffer *out, const struct image *like, uint32_t type, size_t name,
                               uint64_t offset, uint64_t size)
{
    Elf64_Shdr wide = {(uint32_t)name, type, .sh_offset = offset, .sh_size = size};
    Elf32_Shdr narrow = {(uint32_t)name, type, .sh_offset = (uint32_t)offset, .sh_size = (uint32_t)size};
    add_structure(out, like, ELF_T_SHDR, &wide, &narrow);
}

/* Makes an ELF file of these sections alone: its headers, their plain contents, and then their names. */
static struct image *unpack_all(const struct image *image, const stored_vector *sections, struct error *err)
{
    AUTO_BUFFER struct buffer headers = {0};
    AUTO_BUFFER struct buffer names = {0};
    uint16_t count = (uint16_t)(sections->count + 2);
    add_file_header(&headers, image, count);
    uint64_t end = headers.size + gelf_fsize(image->elf, ELF_T_SHDR, count, EV_CURRENT);
    add_section_header(&headers, image, SHT_NULL, 0, 0, 0);
    buffer_string(&names, "");
    vector_each (section, sections) {
        add_section_header(&headers, image, SHT_PROGBITS, names.size, end, section->size);
        buffer_text(&names, ".debug_");
        buffer_string(&names, image_debug_suffix(section->name));
        end += section->size;
    }
    add_section_header(&headers, image, SHT_STRTAB, 0, end, names.size);
    if (gelf_getclass(image->elf) == ELFCLASS32 && end + names.size > UINT32_MAX) {
        (void)error_set(err, "it unpacks to more than a 32-bit file can hold");
        return NULL;
    }

    uint8_t *file = memory_large(end + names.size);
    uint8_t *at = mempcpy(file, headers.data, headers.size);
    vector_each (section, sections) {
        if (!unpack(section, at)) {
            (void)error_set(err, "%s cannot be unpacked", section->name);
            free(file);
            return NULL;
        }
        at += section->size;
    }
    memcpy(at, names.data, names.size);
    struct image *unpacked = image_adopt(file, end + names.size, image->path);
    if (!unpacked)
        (void)error_set(err, "its ELF header is damaged");
    return unpacked;
}

static bool is_among(const stored_vector *sections, const Elf_Scn *section)
{
    vector_each (stored, sections)
        if (stored->section == section)
            return true;
    return false;
}

/*
 * libdw would unpack every debug section, whatever its size, and open the files that links name, even a FIFO.
 * So the sections that were not asked for are marked as having no contents while it looks.
 */
static Dwarf *begin_with_only(struct image *image, const stored_vector *wanted)
{
    AUTO_VECTOR VECTOR(struct elf_section) hidden = {0};
    each_section (section, image)
        if (strstr(section.name, "debug") && !is_among(wanted, section.scn))
            vector_push(&hidden, section);
    vector_each (section, &hidden) {
        GElf_Shdr empty = section->header;
        empty.sh_type = SHT_NOBITS;
        gelf_update_shdr(section->scn, &empty);
    }
    Dwarf *dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
    vector_each (section, &hidden)
        gelf_update_shdr(section->scn, &section->header);
    return dwarf;
}

static bool check_begun(struct debug_sections *sections, struct error *err)
{
    if (sections->dwarf)
        return true;
    (void)error_set(err, "%s", dwarf_errmsg(-1));
    debug_sections_close(sections);
    return false;
}

/* Sets the sections' image, and appends what it found of them to `wanted`. */
static bool make_plain(struct debug_sections *sections, struct image *image, const char *const *names,
                       stored_vector *wanted, struct error *err)
{
    *sections = (struct debug_sections){0};
    bool is_compressed = false;
    for (; *names; names++) {
        struct elf_section section = image_section(image, *names);
        if (!section.scn)
            continue;
        if (!read_stored(image, &section, &wanted->items[wanted->count], err))
            return false;
        is_compressed |= wanted->items[wanted->count++].compression != COMPRESSION_NONE;
    }
    if (is_compressed)
        image = sections->unpacked = unpack_all(image, wanted, err);
    sections->image = image;
    return image != NULL;
}

bool debug_sections_unpack(struct debug_sections *sections, struct image *image, const char *const *names,
                           struct error *err)
{
    struct stored found[DEBUG_SECTIONS_MAX];
    return make_plain(sections, image, names, &(stored_vector){found}, err);
}

bool debug_sections_open(struct debug_sections *sections, struct image *image, const char *const *names,
                         struct error *err)
{
    struct stored found[DEBUG_SECTIONS_MAX];
    stored_vector wanted = {found};
    if (!make_plain(sections, image, names, &wanted, err))
        return false;
    sections->dwarf = sections->unpacked ? dwarf_begin_elf(sections->unpacked->elf, DWARF_C_READ, NULL)
                                         : begin_with_only(image, &wanted);
    return check_begun(sections, err);
}

bool debug_sections_make(struct debug_sections *sections, const struct image *like, const char *const *names,
                         const struct bytes *contents, size_t count, struct error *err)
{
    *sections = (struct debug_sections){0};
    struct stored given[DEBUG_SECTIONS_MAX];
    for (size_t i = 0; i < count; i++)
        given[i] = (struct stored){NULL, names[i], COMPRESSION_NONE, contents[i], contents[i].size};
    sections->image = sections->unpacked = unpack_all(like, &(stored_vector){given, count}, err);
    if (!sections->unpacked)
        return false;
    sections->dwarf = dwarf_begin_elf(sections->unpacked->elf, DWARF_C_READ, NULL);
    return check_begun(sections, err);
}

void debug_sections_close(struct debug_sections *sections)
{
    dwarf_end(sections->dwarf);
    image_close(sections->unpacked);
    *sections = (struct debug_sections){0};
}

bool debug_sections_check_dwo(const struct image *image, struct error *err)
{
    each_section (section, image) {
        if (strstr(section.name, "debugaltlink") || strstr(section.name, "debug_sup"))
            return error_set(err, "it refers to a dwz file");
        if (section.header.sh_type != SHT_NOBITS && !read_stored(image, &section, &(struct stored){0}, err))
            return false;
    }
    return true;
}

bool debug_sections_try_libelf(struct image *image, struct error *err)
{
    each_section (section, image)
        if ((section.header.sh_flags & SHF_COMPRESSED) && elf_compress(section.scn, 0, 0) < 0)
            return error_set(err, "libelf cannot unpack %s: %s", section.name, elf_errmsg(-1));
    return true;
}
