/*
 * Source lines and inlined calls, from DWARF. One thread at a time.
 *
 * Each unit is walked once, on first use, into a table of ranges; asking libdw for the scopes of each
 * address would take a thousand times longer.
 */
#pragma once

#include "base/arena.h"
#include "base/warnings.h"
#include "binary/elf/image.h"
#include "binary/extent.h"

#include <elfutils/libdw.h>

/* A place in a function's source. */
struct source_place {
    const char *function; /* NULL for the function that the others were inlined into */
    const char *file;     /* NULL if unknown */
    uint32_t line;
};

/* The places that one address stands for, the innermost first. There is always at least one. */
struct source_chain {
    uint32_t count;
    struct source_place places[];
};

struct debug_info;

/*
 * `shared` is the file that dwz moved common parts to, and `package` is the .dwp file. Either may be NULL.
 * All must outlive the result.
 */
struct debug_info *debug_info_open(struct image *image, struct image *shared, struct image *package,
                                   bool keeps_mangled, struct warnings *warnings);
void debug_info_close(struct debug_info *info);

/* Returns the source in the arena, or NULL if the address has none. */
const struct source_chain *debug_info_source(struct debug_info *info, uint64_t address, struct arena *arena);

/* Narrows an extent to addresses with the same inlined calls. */
void debug_info_find_extent(struct debug_info *info, struct lookup_extent *extent);

/* A place as compilers know it in a profile: by linkage name, and by its distance from the function's top. */
struct source_frame {
    const char *function; /* NULL if it has no name; lasts as long as the debug information */
    uint32_t line, first_line, discriminator;
    uint32_t column;
    uint32_t class_line;  /* for a method that has no first line: that of its class; or 0 */
    const char *file;     /* as the line table has it; may be NULL */
    const char *producer; /* only from debug_info_each_function(); may be NULL */
};

typedef VECTOR(struct source_frame) source_frame_vector;

/* Replaces `out` with the frames of an address, the innermost first. There are none outside a function. */
void debug_info_frames(struct debug_info *info, uint64_t address, source_frame_vector *out);

/* Visits each address range of each function that has a name and code of its own. `line` is not set. */
void debug_info_each_function(struct debug_info *info,
                              void (*visit)(void *context, const struct source_frame *function,
                                            uint64_t start, uint64_t end),
                              void *context);

/* The rest is for reading entries. This opens their location lists too, and no package. */
struct debug_info *debug_info_open_locations(struct image *image, struct image *shared,
                                             struct warnings *warnings);

/* The entry of the function around an address, whatever is inlined there. */
bool debug_info_function(struct debug_info *info, uint64_t address, Dwarf_Die *out);

/* These also look in an entry's abstract origin and specification. `out` may be `entry`. */
const char *debug_info_name(struct debug_info *info, Dwarf_Die *entry);
uint64_t debug_info_number(struct debug_info *info, Dwarf_Die *entry, unsigned attribute, uint64_t absent);
bool debug_info_follow(struct debug_info *info, Dwarf_Die *entry, unsigned attribute, Dwarf_Die *out);

static inline bool debug_info_next_child(Dwarf_Die *parent, Dwarf_Die *child)
{
    return (child->addr ? dwarf_siblingof(child, child) : dwarf_child(parent, child)) == 0;
}

#define each_child(child, parent) for (Dwarf_Die child = {0}; debug_info_next_child(parent, &child);)
