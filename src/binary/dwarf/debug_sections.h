/*
 * Some of an image's DWARF sections, decompressed and opened with libdw. One thread at a time.
 *
 * libelf cannot read zstd before 0.189, and takes twice as long as libdeflate over zlib. So compressed
 * sections are unpacked here, into a new ELF file in memory, and libdw is given that.
 */
#pragma once

#include "binary/elf/image.h"

#include <elfutils/libdw.h>

#define DEBUG_SECTIONS_MAX 16 /* to open at once */

/* All zeros is closed. */
struct debug_sections {
    Dwarf *dwarf;
    struct image *image; /* with their plain contents: the original, or `unpacked` */
    struct image *unpacked;
};

/*
 * Opens the named ".debug_" sections, and no others. The list ends in NULL. The image must outlive the
 * result. A failure leaves it closed.
 */
bool debug_sections_open(struct debug_sections *sections, struct image *image, const char *const *names,
                         struct error *err);

/* The same for a copy of so many sections, with these names and plain contents, in the ELF class of `like`.
 */
bool debug_sections_make(struct debug_sections *sections, const struct image *like, const char *const *names,
                         const struct bytes *contents, size_t count, struct error *err);

/* Like debug_sections_open(), but without libdw: `dwarf` stays NULL. */
bool debug_sections_unpack(struct debug_sections *sections, struct image *image, const char *const *names,
                           struct error *err);

void debug_sections_close(struct debug_sections *sections);

/* libdw opens and unpacks a .dwo file by itself. This fails if it should not be let near this one. */
bool debug_sections_check_dwo(const struct image *image, struct error *err);

/* Fails if the installed libelf cannot unpack one of its sections. The image is then only fit to close. */
bool debug_sections_try_libelf(struct image *image, struct error *err);
