/*
 * A binary to make a profile for: its instructions, its functions, and the source of each instruction.
 *
 * Once open, any thread may call the functions that take it as const. The rest are for one thread.
 */
#pragma once

#include "binary/code/code.h"
#include "binary/object.h"
#include "pgo/names.h"
#include "pgo/options.h"

/* Whose rules say what a discriminator means, and where a function starts. */
enum dialect {
    DIALECT_LLVM,
    DIALECT_LLVM_FLOW_SENSITIVE, /* -mllvm -enable-fs-discriminator */
    DIALECT_GCC,
};

#define MAX_GCC_VERSION 63

struct extent {
    uint32_t start, end;
};

/* All the code that goes by one name. */
struct binary_function {
    const struct name *name;
    VECTOR(struct extent) extents;
    bool sampled;
};

/* One address range of a function. A function that was split has several. */
struct func_range {
    uint32_t start, end;
    uint32_t order;
    struct binary_function *function;
    bool is_entry;
    const struct name *symbol; /* for gcc: its mangled name, if the debug information lacks that; or NULL */
};

/* A function, or one copy of it that was inlined. */
struct inline_scope {
    const struct name *function;
    const struct inline_scope *caller; /* NULL unless it was inlined */
    location call;                     /* the caller's line, or its probe */

    /* For a scope of pseudo probes. */
    uint64_t checksum; /* of its control flow */
    VECTOR(location) probes;
};

/* The scope is NULL for an instruction without debug information. Discriminators are as written. */
struct debug_loc {
    const struct inline_scope *scope;
    location at;
};

struct pgo_binary {
    const char *path;
    struct image *image, *debug; /* the second may be NULL */
    struct object *object;
    struct debug_info *debug_info; /* may be NULL */
    elf_symbol_vector symbols;
    struct code code;
    enum dialect dialect;
    unsigned gcc_version; /* the one that built most of its functions, or 0 */
    size_t ranges_by_gcc[MAX_GCC_VERSION + 1];
    unsigned clang_version; /* the oldest that built any of its functions, or 0 */
    struct names names;
    struct table functions; /* by name */
    VECTOR(struct func_range) func_ranges;
    size_t ranges_with_lines;
    bool has_probes;
    bool lacks_discriminators; /* known once its profile is made */

    struct table scopes;
    VECTOR(struct debug_loc) locs;
    uint32_t *loc_numbers; /* by position: an index into `locs`, or 0 until it is known */
    source_frame_vector frames;
};

/*
 * Reads a binary that is all zeros but for its path and images. Closing it closes those, whether or not it
 * was read. A lack of debug information is an error unless the format has no use for it.
 */
bool binary_read(struct pgo_binary *binary, struct objects *objects, enum pgo_format format, unsigned jobs,
                 struct error *err);
void binary_close(struct pgo_binary *binary);

/* The range around a position, or NULL. */
const struct func_range *binary_func_range(const struct pgo_binary *binary, uint32_t position);

/* The function whose entry is at a position, or NULL. */
const struct name *binary_callee(struct pgo_binary *binary, uint32_t position);

/* Whether a frame pointer may not yet, or no longer, be set up at an instruction. */
bool binary_in_prologue_or_epilogue(const struct pgo_binary *binary, uint32_t position);

struct debug_loc binary_debug_loc(struct pgo_binary *binary, uint32_t position);

/* A location without what optimisation added to its discriminator. */
location binary_base_location(const struct pgo_binary *binary, location at);

/* How many iterations of the source one run of the instruction stands for, after unrolling or vectorising. */
uint32_t binary_duplication(const struct pgo_binary *binary, location at);

/* A call that lost its probe has index 0, and what was inlined there stands alone. */
static inline bool binary_lacks_probe(const struct pgo_binary *binary, location call)
{
    return binary->has_probes && !call;
}

/* In a binary with probes, a call's discriminator holds the index of its probe. */
uint32_t binary_probe_index(uint32_t discriminator);

/* A section of the binary, or else of its debug file. */
struct bytes binary_section(const struct pgo_binary *binary, const char *name);
