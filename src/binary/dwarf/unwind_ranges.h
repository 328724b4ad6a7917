/* Where a binary's functions start and end, by its CFI. Stripping leaves .eh_frame in place. */
#pragma once

#include "base/map.h"
#include "binary/elf/image.h"
#include "binary/symbols/symbols.h"

/* Those of one image's .eh_frame, as nameless symbols. All zeros is unopened. One thread at a time. */
struct unwind_ranges {
    bool is_open;
    struct elf_section frames, header;
    struct bytes index; /* the search table of .eh_frame_hdr, which spares reading them all */
    struct map found;   /* through that, by their start */
    symbol_table all;   /* where there is no such table */
};

/* The range around an extent's address, or NULL. It narrows the extent. A range lasts as long as them all. */
struct symbol *unwind_ranges_find(struct unwind_ranges *ranges, const struct image *image,
                                  struct lookup_extent *extent);

/* Once they have been searched. */
static inline bool unwind_ranges_are_none(const struct unwind_ranges *ranges)
{
    return !ranges->index.size && !ranges->all.count;
}

void unwind_ranges_close(struct unwind_ranges *ranges);

/* Fills `out` from the plain contents of the image's .debug_frame. Returns false if that is damaged. */
bool unwind_ranges_read_debug(const struct image *image, struct bytes debug_frame, symbol_table *out);
