/*
 * Call-frame information: how to get from a function's registers to its caller's.
 *
 * libdw is asked once for each address, and its answer is kept as a plain struct frame_rule that any
 * thread may read. A struct cfi itself is for one thread at a time.
 */
#pragma once

#include "base/warnings.h"
#include "binary/dwarf/debug_sections.h"
#include "binary/rules/frame_rule.h"
#include "binary/symbols/symbols.h"

/* All zeros is ready for use. */
struct cfi {
    bool tried_eh_frame, tried_debug_frame;
    Dwarf_CFI *eh_frame, *debug_frame;
    struct debug_sections sections;
    symbol_table debug_ranges; /* what .debug_frame covers */
    struct map first_pushes;   /* by the start of a row that has the initial rule */
};

/*
 * Each returns a rule in the arena, or NULL if there is none or the code contradicts it. Pass the same image
 * every time. Its `arch` must be known.
 */
const struct frame_rule *cfi_from_eh_frame(struct cfi *cfi, struct image *image, uint64_t address,
                                           struct arena *arena);
const struct frame_rule *cfi_from_debug_frame(struct cfi *cfi, struct image *image, uint64_t address,
                                              struct arena *arena, struct warnings *warnings);

void cfi_free(struct cfi *cfi);
