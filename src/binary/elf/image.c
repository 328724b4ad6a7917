#include "binary/elf/image.h"

#include "base/file.h"
#include "base/table.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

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

enum supplement {
    SUPPLEMENT_NONE,
    SUPPLEMENT_NEEDED,
    SUPPLEMENT_ITSELF,
};

/* In DWARF 5, a file and its supplementary file both have .debug_sup, with the same checksum. */
static enum supplement read_supplement(const struct image *image, struct shared_link *link)
{
    struct cursor in = cursor_over(image_section(image, ".debug_sup").bytes);
    if (!cursor_left(&in))
        return SUPPLEMENT_NONE;
    cursor_u16(&in); /* the version */
    bool is_supplementary = cursor_u8(&in);
    link->path = cursor_string(&in);
    link->id = build_id_from(cursor_bytes(&in, cursor_varint(&in)));
    return is_supplementary ? SUPPLEMENT_ITSELF : SUPPLEMENT_NEEDED;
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
    each_section (section, image)
        if (!image->build_id.size && section.header.sh_type == SHT_NOTE)
            image->build_id = build_id_from_notes(section.bytes, 4);
    struct shared_link link;
    if (!image->build_id.size && read_supplement(image, &link) == SUPPLEMENT_ITSELF)
        image->build_id = link.id;
}

/* Takes over `data`. */
static struct image *image_new(uint8_t *data, size_t size, bool mapped, const char *path)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    struct image *image = memory_new(struct image);
    *image = (struct image){.path = memory_string(path), .data = data, .size = size, .mapped = mapped};
    if (bytes_start_with(bytes_of(data, size), ELFMAG, SELFMAG))
        image->elf = elf_memory((char *)data, size);
    if (!image->elf || !gelf_getehdr(image->elf, &image->header)) {
        image_close(image);
        errno = ENOEXEC;
        return NULL;
    }
    image->arch = arch_of_elf(image->header.e_machine);
    read_layout(image);
    image->is_go = image_section(image, ".note.go.buildid").scn != NULL;
    image->fingerprint_size = image->build_id.size ? KIB : 4 * KIB;
    image->fingerprint = take_fingerprint(image);
    return image;
}

static void watch_tail(struct image *image, int fd, uint64_t origin)
{
    size_t start = (image->size - MIN(image->size, TAIL_SIZE)) & ~(getauxval(AT_PAGESZ) - 1);
    void *tail = mmap(NULL, image->size - start, PROT_READ, MAP_PRIVATE, fd, (off_t)(origin + start));
    if (tail != MAP_FAILED)
        image->tail = bytes_of(tail, image->size - start);
    image->fingerprint = take_fingerprint(image);
}

static struct image *open_from(const char *path, uint64_t start, const char *name)
{
    struct stat status;
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path, 0, &status);
    if (fd < 0)
        return NULL;
    if (!range_within(start, EI_NIDENT, (uint64_t)status.st_size)) {
        errno = ENOEXEC;
        return NULL;
    }
    size_t size = (size_t)status.st_size - start;
    /* Writable, because libelf updates section headers in place. */
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, (off_t)start);
    struct image *image = data == MAP_FAILED ? NULL : image_new(data, size, true, name);
    if (!image)
        return NULL;
    watch_tail(image, fd, start);
    long generation = 0;
    image->generation = ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 ? (uint32_t)generation : 0;
    image->status = status;
    return image;
}

struct image *image_open_within(const char *path, uint64_t start)
{
    AUTO_FREE char *name = memory_format("%s" IMAGE_MEMBER_MARK "%" PRIx64, path, start);
    return open_from(path, start, name);
}

struct image *image_open(const char *path)
{
    struct image *image = open_from(path, 0, path);
    const char *mark = image || errno != ENOENT ? NULL : strstr(path, IMAGE_MEMBER_MARK);
    if (!mark)
        return image;
    const char *rest = mark + strlen(IMAGE_MEMBER_MARK);
    uint64_t start;
    if (!text_take_hex(&rest, &start) || (*rest && *rest != '/'))
        return NULL;
    AUTO_FREE char *archive = memory_format("%.*s", (int)(mark - path), path);
    return open_from(archive, start, path);
}

struct image *image_adopt(uint8_t *data, size_t size, const char *name)
{
    return image_new(data, size, false, name);
}

struct image *image_from_memory(struct bytes contents, const char *name)
{
    return image_adopt(memcpy(memory_allocate(contents.size), contents.data, contents.size), contents.size,
                       name);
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

const GElf_Phdr *image_segment_at(const struct image *image, uint64_t offset, bool executable)
{
    vector_each (segment, &image->segments) {
        uint64_t into_page = segment->p_offset % IMAGE_PAGE_SIZE;
        if (!(segment->p_flags & PF_X) == !executable &&
            offset - (segment->p_offset - into_page) < segment->p_filesz + into_page)
            return segment;
    }
    return NULL;
}

struct bytes image_bytes_at(const struct image *image, uint64_t address, unsigned flags)
{
    vector_each (segment, &image->segments) {
        struct bytes all = file_range(image, segment->p_offset, segment->p_filesz);
        uint64_t into = address - segment->p_vaddr;
        if ((segment->p_flags & flags) == flags && into < all.size)
            return bytes_of(all.data + into, all.size - into);
    }
    return bytes_of(image->data, 0);
}

struct code_window image_code_around(const struct image *image, uint64_t address)
{
    struct code_window code = {image->arch, address, bytes_of(image->data, 0)};
    vector_each (segment, &image->segments) {
        if (address - segment->p_vaddr >= segment->p_filesz) {
            code.is_partial |= segment->p_flags & PF_X;
            continue;
        }
        code.start = segment->p_vaddr;
        code.bytes = image_bytes_at(image, segment->p_vaddr, PF_X);
    }
    return code;
}

bool image_next_section(const struct image *image, struct elf_section *section)
{
    const GElf_Shdr *header = &section->header;
    section->scn = elf_nextscn(image->elf, section->scn);
    if (!section->scn || !gelf_getshdr(section->scn, &section->header))
        return false;
    size_t names;
    const char *name =
        elf_getshdrstrndx(image->elf, &names) == 0 ? elf_strptr(image->elf, names, header->sh_name) : NULL;
    section->name = name ? name : "";
    section->bytes =
        file_range(image, header->sh_offset, header->sh_type == SHT_NOBITS ? 0 : header->sh_size);
    return true;
}

const char *image_debug_suffix(const char *name)
{
    if (text_starts_with(name, ".debug_"))
        return name + strlen(".debug_");
    return text_starts_with(name, ".zdebug_") ? name + strlen(".zdebug_") : NULL;
}

struct elf_section image_section(const struct image *image, const char *name)
{
    const char *suffix = image_debug_suffix(name);
    each_section (section, image) {
        const char *its_suffix = suffix ? image_debug_suffix(section.name) : NULL;
        if (section.header.sh_type != SHT_NOBITS &&
            (its_suffix ? text_equal(its_suffix, suffix) : text_equal(section.name, name)))
            return section;
    }
    return (struct elf_section){0};
}

bool image_is_plt(const char *section_name)
{
    return text_equal(section_name, ".plt") || text_starts_with(section_name, ".plt.") ||
           text_equal(section_name, ".iplt");
}

uint64_t image_got_address(const struct image *image)
{
    struct elf_section got = image_section(image, ".got.plt");
    return (got.scn ? got : image_section(image, ".got")).header.sh_addr;
}

bool image_is_cut_short(const struct image *image)
{
    const GElf_Ehdr *header = &image->header;
    return !range_within(header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize, image->size);
}

bool image_shared_link(const struct image *image, struct shared_link *link)
{
    struct cursor in = cursor_over(image_section(image, ".gnu_debugaltlink").bytes);
    if (!cursor_left(&in))
        return read_supplement(image, link) == SUPPLEMENT_NEEDED;
    link->path = cursor_string(&in);
    link->id = build_id_from(cursor_bytes(&in, cursor_left(&in)));
    return true;
}
