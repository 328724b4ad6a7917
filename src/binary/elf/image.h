/*
 * One ELF file in memory. It holds no descriptor, so any number can be open under a low `ulimit -n`,
 * and it outlives the file's deletion. One thread at a time.
 */
#pragma once

#include "arch/control_flow.h"
#include "base/error.h"
#include "base/memory.h"
#include "binary/elf/build_id.h"

#include <gelf.h>
#include <sys/stat.h>

/* The smallest of any machine. */
#define IMAGE_PAGE_SIZE (4 * KIB)

/* "PATH!0x3000", perhaps with "/NAME" after it, names the ELF file at that offset within another file. */
#define IMAGE_MEMBER_MARK "!0x"

struct image {
    Elf *elf;
    GElf_Ehdr header;
    const struct arch *arch; /* NULL if we do not know it */
    struct build_id build_id;
    bool is_go;
    char *path;
    uint32_t generation;        /* of its inode, or 0 if the file system does not say */
    struct stat status;         /* of the file, if it came from one */
    VECTOR(GElf_Phdr) segments; /* the loadable ones */

    uint8_t *data;
    size_t size;
    bool mapped;
    uint64_t fingerprint;
    size_t fingerprint_size;
    struct bytes tail; /* a second mapping of its last bytes, which libelf cannot write to; or none */
};

/* These return NULL with errno set: EINVAL if the path is not a regular file, ENOEXEC if it is not ELF. */
struct image *image_open(const char *path);
struct image *image_open_within(const char *path, uint64_t start); /* which is on a page */
struct image *image_from_memory(struct bytes contents, const char *name);
struct image *image_adopt(uint8_t *data, size_t size, const char *name); /* which it will free() */

void image_close(struct image *image);

/*
 * Whether the file under the mapping is still what it was. Copying over a file changes it in place, and what
 * is cut off its end reads as zeros.
 */
bool image_is_intact(const struct image *image);

/*
 * For a file without a build ID: a number that changes when it is rewritten in place, and is never 0.
 * `record` keeps it in the unused upper half of a mapping's inode generation.
 */
uint32_t image_stamp(const struct image *image);

/* Turns an offset in the file into the address that its symbols use. */
bool image_address_of(const struct image *image, uint64_t offset, uint64_t *address);

/* The segment of code, or else of data, that a mapping from this offset in the file is of; or NULL. */
const GElf_Phdr *image_segment_at(const struct image *image, uint64_t offset, bool executable);

/* An address in a process less the file's own, given that an offset of this segment is mapped at `start`. */
static inline uint64_t image_bias(const GElf_Phdr *segment, uint64_t start, uint64_t offset)
{
    return start - offset + segment->p_offset - segment->p_vaddr;
}

/* The file's bytes from an address to the end of its segment, which has these p_flags at least; or none. */
struct bytes image_bytes_at(const struct image *image, uint64_t address, unsigned flags);

/* The executable segment around an address. It has no bytes if there is none. */
struct code_window image_code_around(const struct image *image, uint64_t address);

struct elf_section {
    Elf_Scn *scn;
    GElf_Shdr header;
    const char *name;   /* "" if it has none */
    struct bytes bytes; /* as stored; none if they are not all in the file */
};

bool image_next_section(const struct image *image, struct elf_section *section);

#define each_section(section, image) \
    for (struct elf_section section = {0}; image_next_section(image, &section);)

/* What follows ".debug_" or ".zdebug_" in a section's name, or NULL. */
const char *image_debug_suffix(const char *name);

/* A section that has contents, or all zeros. A ".debug_" name also finds its ".zdebug_" form. */
struct elf_section image_section(const struct image *image, const char *name);

/* Whether a section is a PLT, through which calls reach other libraries. */
bool image_is_plt(const char *section_name);

/* The address that i386's PLT entries are relative to, or 0. */
uint64_t image_got_address(const struct image *image);

/* Whether the file ends before its section headers do. */
bool image_is_cut_short(const struct image *image);

/* Names the file that dwz moved common debug information to. */
struct shared_link {
    const char *path;
    struct build_id id;
};

/* Returns false if the image needs no such file. */
bool image_shared_link(const struct image *image, struct shared_link *link);
