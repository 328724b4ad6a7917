/*
 * A binary that a profile is wanted for: its instructions, its functions, and the source of each instruction.
 *
 * Once open, any thread may call the functions that take it as const. The rest are for one thread.
 */
#pragma once

#include "binary/code/code.h"
#include "binary/object.h"
#include "pgo/names.h"

/* Whose rules say what a discriminator means, and where a function starts. */
enum dialect {
    DIALECT_LLVM,
    DIALECT_LLVM_FLOW_SENSITIVE, /* -mllvm -enable-fs-discriminator */
    DIALECT_GCC,
};

struct extent {
    uint32_t start, end;
};

/* All the code that goes by one name. */
struct subject_function {
    const struct name *name;
    VECTOR(struct extent) extents;
    bool sampled;
};

/* A function may be split, so that a part of it lies far from its entry. */
struct part {
    uint32_t start, end;
    uint32_t order;
    bool is_entry;
    struct subject_function *function;
};

/* A function, or one copy of it that was inlined. */
struct inline_scope {
    const struct name *function;
    const struct inline_scope *caller; /* NULL unless it was inlined */
    location call;
};

/* The scope is NULL for an instruction without debug information. Discriminators are as written. */
struct spot {
    const struct inline_scope *scope;
    location at;
};

struct subject {
    const char *path;
    struct object *object;
    struct debug_info *debug_info; /* may be NULL */
    elf_symbol_vector symbols;
    struct code code;
    enum dialect dialect;
    struct names names;
    struct table functions; /* by name */
    VECTOR(struct part) parts;
    size_t parts_with_lines;
    bool has_probes;

    struct table scopes;
    VECTOR(struct spot) spots;
    uint32_t *spot_numbers; /* by position: an index into `spots`, or 0 until it is known */
    source_frame_vector frames;
};

/* Takes over both images. `debug` may be NULL. `needs_source` makes a lack of debug information an error. */
bool subject_open(struct subject *subject, struct objects *objects, struct image *image, struct image *debug,
                  enum dialect dialect, bool needs_source, unsigned jobs, struct error *err);
void subject_close(struct subject *subject);

/* The part around a position, or NULL. */
const struct part *subject_part(const struct subject *subject, uint32_t position);

/* The function whose entry is at a position, or NULL. */
const struct name *subject_callee(struct subject *subject, uint32_t position);

/* Whether a frame pointer may not yet, or no longer, be set up at an instruction. */
bool subject_is_at_edge(const struct subject *subject, uint32_t position);

struct spot subject_spot(struct subject *subject, uint32_t position);

/* A location without what optimisation added to its discriminator. */
location subject_base_location(const struct subject *subject, location at);

/* How many iterations of the source one run of the instruction stands for, after unrolling or vectorising. */
uint32_t subject_duplication(const struct subject *subject, location at);

/* In a binary with probes, a call's discriminator holds the index of its probe. */
uint32_t subject_probe_index(uint32_t discriminator);

/* A section of the binary, or else of its debug file. */
struct bytes subject_section(const struct subject *subject, const char *name);
