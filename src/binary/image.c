#include "binary/image.h"

#include "base/file.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unpacking.h"

#include <endian.h>
#include <errno.h>
#include <libdeflate.h>
#include <linux/fs.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <zstd.h>

#define COMPRESSION_ZSTD 2

#define GNU_PACKING_HEADER_SIZE 12 /* "ZLIB", and the unpacked size */
#define TAIL_SIZE 256

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static struct bytes file_range(const struct image *image, uint64_t offset, uint64_t size)
{
    return range_within(offset, size, image->size) ? bytes_of(image->data + offset, size) : bytes_of(NULL, 0);
}

/* The start of a file holds its layout and its build ID, and libelf never writes there. */
static uint64_t take_fingerprint(const struct image *image)
{
    uint64_t before_sections = image->header.e_shoff ? image->header.e_shoff : image->size;
    size_t tail_size = MIN(image->tail.size, TAIL_SIZE);
    return table_hash(image->data, MIN(MIN(image->size, before_sections), image->fingerprint_size)) ^
           (tail_size ? table_hash(image->tail.data + image->tail.size - tail_size, tail_size) : 0);
}

static void read_layout(struct image *image)
{
    size_t count = 0;
    elf_getphdrnum(image->elf, &count);
    GElf_Phdr segment;
    for (size_t i = 0; i < count && gelf_getphdr(image->elf, (int)i, &segment); i++) {
        if (segment.p_type == PT_LOAD)
            vector_push(&image->segments, segment);
        else if (segment.p_type == PT_NOTE && !image->build_id.size)
            image->build_id = build_id_from_notes(file_range(image, segment.p_offset, segment.p_filesz),
                                                  segment.p_align == 8 ? 8 : 4);
    }
    /* Modules have no segments, and those of a debug file may not match what it holds. */
    GElf_Shdr header;
    const char *name;
    for (Elf_Scn *section = NULL;
         !image->build_id.size && (section = image_next_section(image, section, &header, &name));)
        if (header.sh_type == SHT_NOTE)
            image->build_id = build_id_from_notes(file_range(image, header.sh_offset, header.sh_size), 4);
}

/* Takes over `data`. */
static struct image *image_new(uint8_t *data, size_t size, bool mapped, const char *path)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    struct image *image = memory_new(struct image);
    *image = (struct image){.path = memory_string(path), .data = data, .size = size, .mapped = mapped};
    errno = 0;
    if (bytes_start_with(bytes_of(data, size), ELFMAG, SELFMAG))
        image->elf = elf_memory((char *)data, size);
    if (!image->elf || !gelf_getehdr(image->elf, &image->header)) {
        int code = errno == ENOMEM ? ENOMEM : ENOEXEC;
        image_close(image);
        errno = code;
        return NULL;
    }
    read_layout(image);
    image->is_go = image_section(image, ".note.go.buildid", &(GElf_Shdr){0}) != NULL;
    image->fingerprint_size = image->build_id.size ? KIB : 4 * KIB;
    image->fingerprint = take_fingerprint(image);
    return image;
}

static void watch_tail(struct image *image, int fd)
{
    size_t start = (image->size - MIN(image->size, TAIL_SIZE)) & ~(getauxval(AT_PAGESZ) - 1);
    void *tail = mmap(NULL, image->size - start, PROT_READ, MAP_PRIVATE, fd, (off_t)start);
    if (tail != MAP_FAILED)
        image->tail = bytes_of(tail, image->size - start);
    image->fingerprint = take_fingerprint(image);
}

struct image *image_open(const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path, 0, &status);
    if (fd < 0)
        return NULL;
    if (status.st_size < EI_NIDENT) {
        errno = ENOEXEC;
        return NULL;
    }
    /* Writable, because libelf updates section headers in place. */
    void *data =
        mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    struct image *image = data == MAP_FAILED ? NULL : image_new(data, (size_t)status.st_size, true, path);
    if (!image)
        return NULL;
    watch_tail(image, fd);
    long generation = 0;
    image->generation = ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 ? (uint32_t)generation : 0;
    image->status = status;
    return image;
}

struct image *image_from_memory(struct bytes contents, const char *name)
{
    return image_new(memcpy(memory_allocate(contents.size), contents.data, contents.size), contents.size,
                     false, name);
}

struct image *image_of_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!header || header->e_ident[EI_CLASS] != ELFCLASS64)
        return NULL;
    return image_from_memory(
        bytes_of(header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize), "[vdso]");
}

void image_close(struct image *image)
{
    if (!image)
        return;
    elf_end(image->elf);
    if (image->tail.size)
        munmap((void *)image->tail.data, image->tail.size);
    if (image->mapped)
        munmap(image->data, image->size);
    else
        free(image->data);
    vector_each (block, &image->inflated)
        free(*block);
    vector_free(&image->inflated);
    vector_free(&image->segments);
    free(image->path);
    free(image);
}

bool image_is_intact(const struct image *image)
{
    return take_fingerprint(image) == image->fingerprint;
}

uint32_t image_stamp(const struct image *image)
{
    const uint64_t facts[] = {image->status.st_mtim.tv_sec, image->status.st_mtim.tv_nsec, image->size};
    return (uint32_t)table_hash(facts, sizeof facts) | 1;
}

bool image_address_of(const struct image *image, uint64_t offset, uint64_t *address)
{
    /* lld packs several segments into one page of the file, so only exact ranges tell them apart. */
    const GElf_Phdr *found = NULL;
    vector_each (segment, &image->segments) {
        uint64_t into = offset - segment->p_offset;
        if (into < segment->p_filesz || (!found && into < segment->p_memsz))
            found = segment;
    }
    if (found)
        *address = offset - found->p_offset + found->p_vaddr;
    return found != NULL;
}

Elf_Scn *image_next_section(const struct image *image, Elf_Scn *previous, GElf_Shdr *header,
                            const char **name)
{
    size_t names;
    Elf_Scn *section = elf_nextscn(image->elf, previous);
    if (!section || !gelf_getshdr(section, header) || elf_getshdrstrndx(image->elf, &names) != 0)
        return NULL;
    *name = elf_strptr(image->elf, names, header->sh_name);
    if (!*name)
        *name = "";
    return section;
}

/* What follows ".debug_" or ".zdebug_", or NULL. */
static const char *debug_suffix(const char *name)
{
    if (text_starts_with(name, ".debug_"))
        return name + strlen(".debug_");
    return text_starts_with(name, ".zdebug_") ? name + strlen(".zdebug_") : NULL;
}

Elf_Scn *image_section(const struct image *image, const char *name, GElf_Shdr *header)
{
    const char *found, *suffix = debug_suffix(name);
    for (Elf_Scn *section = NULL; (section = image_next_section(image, section, header, &found));) {
        const char *found_suffix = suffix ? debug_suffix(found) : NULL;
        if (header->sh_type != SHT_NOBITS &&
            (found_suffix ? text_equal(found_suffix, suffix) : text_equal(found, name)))
            return section;
    }
    return NULL;
}

struct bytes image_section_bytes(const struct image *image, const char *name)
{
    GElf_Shdr header;
    return image_section(image, name, &header) ? file_range(image, header.sh_offset, header.sh_size)
                                               : bytes_of(NULL, 0);
}

static bool decompress(unsigned method, struct bytes from, void *to, size_t size)
{
    if (method == COMPRESSION_ZSTD)
        return ZSTD_decompress(to, size, from.data, from.size) == size;
    if (method != ELFCOMPRESS_ZLIB)
        return false;
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    if (!state)
        memory_exhausted(size);
    bool done = libdeflate_zlib_decompress(state, from.data, from.size, to, size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(state);
    return done;
}

/* libelf 0.188 cannot read zstd, and takes more than twice as long as libdeflate over zlib. */
static bool inflate_section(struct image *image, Elf_Scn *section, GElf_Shdr *header)
{
    GElf_Chdr compression;
    Elf_Data *data = elf_getdata(section, NULL);
    struct cursor in = cursor_over(file_range(image, header->sh_offset, header->sh_size));
    cursor_skip(&in, gelf_fsize(image->elf, ELF_T_CHDR, 1, EV_CURRENT));
    if (!data || !gelf_getchdr(section, &compression))
        return false;
    void *plain = memory_large(compression.ch_size);
    vector_push(&image->inflated, plain);
    if (!decompress(compression.ch_type, cursor_bytes(&in, cursor_left(&in)), plain, compression.ch_size))
        return false;
    *data = (Elf_Data){.d_buf = plain,
                       .d_type = ELF_T_BYTE,
                       .d_version = EV_CURRENT,
                       .d_size = compression.ch_size,
                       .d_align = 1};
    header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    gelf_update_shdr(section, header);
    return true;
}

static bool is_listed(const char *suffix, const char *const *suffixes)
{
    while (*suffixes && !text_equal(*suffixes, suffix))
        suffixes++;
    return *suffixes != NULL;
}

static void set_type(Elf_Scn *section, uint32_t type)
{
    GElf_Shdr header;
    if (gelf_getshdr(section, &header)) {
        header.sh_type = type;
        gelf_update_shdr(section, &header);
    }
}

bool image_check_packing(const struct image *image, struct error *err)
{
    GElf_Shdr header;
    const char *name;
    for (Elf_Scn *section = NULL; (section = image_next_section(image, section, &header, &name));) {
        struct bytes packed = file_range(image, header.sh_offset, header.sh_size);
        GElf_Chdr compression = {0};
        if (header.sh_flags & SHF_COMPRESSED)
            gelf_getchdr(section, &compression);
        else if (text_starts_with(name, ".zdebug_") && packed.size >= GNU_PACKING_HEADER_SIZE)
            compression.ch_size = be64toh(load_u64(packed.data + strlen("ZLIB")));
        if (!unpacking_is_allowed(compression.ch_size, packed.size, UNPACKING_RATIO_OF_SECTIONS))
            return error_set(err, "%s unpacks to " UNPACKING_LIMIT_TEXT, name, UNPACKING_RATIO_OF_SECTIONS);
    }
    return true;
}

Dwarf *image_dwarf(struct image *image, const char *const *suffixes, struct error *err)
{
    VECTOR(struct {
        Elf_Scn *section;
        uint32_t type;
    })
    hidden = {0};
    GElf_Shdr header;
    const char *name;
    bool fine = image_check_packing(image, err);
    for (Elf_Scn *section = NULL; fine && (section = image_next_section(image, section, &header, &name));) {
        const char *suffix = debug_suffix(name);
        /* libdw would open the file that the link names by itself, even a FIFO. */
        if (suffix ? !is_listed(suffix, suffixes) : strstr(name, "gnu_debugaltlink") != NULL) {
            set_type(section, SHT_NOBITS);
            vector_push(&hidden, (__typeof__(*hidden.items)){section, header.sh_type});
        } else if (suffix && header.sh_type != SHT_NOBITS && (header.sh_flags & SHF_COMPRESSED)) {
            fine = inflate_section(image, section, &header) || error_set(err, "%s cannot be unpacked", name);
        }
    }
    Dwarf *dwarf = fine ? dwarf_begin_elf(image->elf, DWARF_C_READ, NULL) : NULL;
    if (fine && !dwarf)
        (void)error_set(err, "%s", dwarf_errmsg(-1));
    vector_each (entry, &hidden)
        set_type(entry->section, entry->type);
    vector_free(&hidden);
    return dwarf;
}

struct bytes image_debug_bytes(const struct image *image, const char *name)
{
    GElf_Shdr header;
    Elf_Scn *section = image_section(image, name, &header);
    Elf_Data *data = section && !(header.sh_flags & SHF_COMPRESSED) ? elf_getdata(section, NULL) : NULL;
    return data && data->d_buf ? bytes_of(data->d_buf, data->d_size) : bytes_of(NULL, 0);
}
